"""Prints a query's rows. DuckDB spells the values, since a query can give any type."""

import re
import signal
from collections.abc import Callable, Iterator
from typing import BinaryIO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyRelation

from piste.cli import formats
from piste.cli.destination import destination
from piste.cli.signals import handling
from piste.errors import PisteError
from piste.lake import spelling

_NOT_FINITE = r"-?(?:nan|inf(?:inity)?)"
_STRING_OR_NOT_FINITE = re.compile(rf'"(?:[^"\\]|\\.)*"|({_NOT_FINITE})', re.IGNORECASE)


def show(query: Callable[[], DuckDBPyRelation | None], format: str) -> None:
    """A query may fail at any row, or give none at all."""
    try:
        # Python cannot hear Ctrl-C while Arrow waits for DuckDB's next rows.
        with handling(signal.SIGINT, signal.SIG_DFL):
            if (rows := query()) is not None:
                with destination(None, binary=False) as out:
                    _write(rows, format, out)
    except duckdb.Error as error:
        raise PisteError(str(error)) from error


def _write(rows: DuckDBPyRelation, format: str, out: BinaryIO) -> None:
    if format == "jsonl":
        texts = rows.project("to_json(struct_pack(*COLUMNS(*)))::VARCHAR")
        objects = texts.to_arrow_reader(spelling.FETCH_ROWS)
        formats.lines(map(_strict_json, _fetched(objects)), objects.schema, out)
    else:
        batches, schema = spelling.query_as_text(_for_a_table(rows) if format == "table" else rows)
        formats.WRITERS[format](_fetched(batches), schema, out)


def _for_a_table(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    if rows.columns == ["explain_key", "explain_value"]:
        rows = rows.project("unnest(string_split(explain_value, chr(10))) AS plan")
    return rows.limit(formats.TABLE_ROWS + 1)


def _fetched(batches: spelling.Batches) -> Iterator[pa.RecordBatch]:
    try:
        yield from batches
    except OSError as error:  # Arrow's wrapping of DuckDB's error, and no fault of the output.
        raise PisteError(str(error)) from error


def _strict_json(batch: pa.RecordBatch) -> pa.RecordBatch:
    """DuckDB writes NaN and Infinity bare, at any depth. JSON can hold them only as strings."""
    suspect = pc.match_substring_regex(batch[0], rf"(?i)[:,\[]{_NOT_FINITE}[,\]}}]")
    if not suspect.true_count:
        return batch
    mended = [
        _STRING_OR_NOT_FINITE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)
        for text in batch[0].filter(suspect).to_pylist()
    ]
    texts = pc.replace_with_mask(batch[0], suspect, pa.array(mended, batch[0].type))
    return pa.record_batch([texts], batch.schema)
