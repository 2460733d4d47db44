"""Reads columns from files in order, a few blocks at a time, on several cores."""

import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from piste.extract.batch import Batch
from piste.extract.blocks import Block, gather
from piste.extract.columns import Column
from piste.extract.damage import Damage, Ledger
from piste.lake.atomic import Lines
from piste.model.bad_row import Json
from piste.threads import map_ahead

log = logging.getLogger(__name__)

# More would only wait for the interpreter lock, and hold more blocks in memory.
_MOST_THREADS = 6


class _Parsed(NamedTuple):
    block: Block
    rows: pa.RecordBatch
    failures: dict[int, Json]
    rounded: set[str]


def schema_of(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema((column.name, column.type) for column in columns)


def scan(
    blocks: Iterator[Block], columns: Sequence[Column]
) -> Generator[pa.RecordBatch | Damage, None, None]:
    """The good rows and the damaged lines, in the order of the files."""
    ledger, warned = Ledger(), set[str]()
    for block, rows, failures, rounded in _in_threads(columns, gather(blocks)):
        for name in sorted(rounded - warned):
            log.warning("%s has more digits than its type. Select it as string to keep all.", name)
        warned |= rounded
        damages = ledger.enter(block, len(rows), failures)
        # The rows before a damaged line come first, so that a limit met by then is no error.
        before = len(rows)
        if damages:
            before = (first := min(damages)) - sum(failed < first for failed in failures)
        if before:
            yield rows[:before]
        yield from damages.values()
        if before < len(rows):
            yield rows[before:]


def _parse(columns: Sequence[Column], block: Block) -> _Parsed:
    schema = schema_of(columns)
    if block.fault:
        return _Parsed(block, pa.RecordBatch.from_pylist([], schema), {}, set())
    lines = Lines.of_block(block.data, (field for column in columns for field in column.fields))
    batch = Batch(lines, (column.key for column in columns if column.key is not None))
    rows = pa.record_batch([column.read(batch) for column in columns], schema)
    if batch.failures:
        rows = rows.filter([row not in batch.failures for row in range(len(rows))])
    failures = {lines.positions[row]: failure for row, failure in batch.failures.items()}
    return _Parsed(block, rows, lines.damaged | failures, batch.rounded)


def _in_threads(columns: Sequence[Column], blocks: Iterator[Block]) -> Iterator[_Parsed]:
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    try:
        yield from map_ahead(pool, partial(_parse, columns), blocks, threads + 2)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
