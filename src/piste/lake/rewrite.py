"""Replaces files with edited copies, in bounded memory and beside other writers.

Copies are written first, and committed only if their originals are still in the table. So the
loader waits for a commit, never for a rewrite.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import inf
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction, RemoveAction

from piste.lake.table import File, Table, loaded, removal
from piste.model.bad_row import Json

Mask: TypeAlias = pa.Array | pa.ChunkedArray
Matcher = Callable[[pa.Table], Mask]
"""A boolean for each row. Null counts as false."""
Edit = Callable[[pa.Table, Mask], pa.Table]
"""Given rows and which of them match, the rows to keep."""

_ROW_GROUP_BYTES = 32 << 20
"""What a rewrite holds in memory. Each row group costs every query a little time."""
_WIDE_ROWS, _NARROW_ROWS = 2048, 1 << 17
_FILES_A_COMMIT = 500


@dataclass
class Swap:
    old: list[File] = field(default_factory=list)
    new: list[AddAction] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """What to add to the table's counters."""

    def actions(self, *, data_change: bool = True) -> list[AddAction | RemoveAction]:
        for file in self.new:
            file.data_change = data_change
        return [*(removal(file, data_change=data_change) for file in self.old), *self.new]

    def commit(self, table: Table, *, data_change: bool = True) -> bool:
        """False, with nothing left behind, if another writer has replaced an original."""

        def attempt() -> bool:
            if not {file["path"] for file in self.old} <= table.paths():
                table.discard(self.new)
                return False
            counters = {name: table.counter(name) + added for name, added in self.counts.items()}
            actions = self.actions(data_change=data_change)
            table.commit(actions, table.next_stamp(), counters, reusable=self.new)
            return True

        return table.change(attempt)


def without(rows: pa.Table, matched: Mask) -> pa.Table:
    return rows.filter(pc.invert(matched))


def with_edited_rows(rows: pa.Table, matched: Mask, edit: Callable[[Json], Json]) -> pa.Table:
    """An `Edit` that takes the matching rows one at a time."""
    if not (edited := [*map(edit, rows.filter(matched).to_pylist())]):
        return rows
    return pa.concat_tables([without(rows, matched), pa.Table.from_pylist(edited, rows.schema)])


def counter_by_source(name: str, file: File) -> str:
    """Events that came by no stream are counted apart, so that the pipeline's accounts add up."""
    source = file.get("partition.source", "tracker")
    return name if source == "tracker" else f"{name}.{source}"


def rewrite(
    table: Table,
    columns: Sequence[str],
    matches: Matcher,
    *,
    counter: str | Callable[[File], str] | None = None,
    among: Callable[[File], bool] = lambda _: True,
    edit: Edit = without,
) -> int:
    """Remove or `edit` the matching rows that the table holds now, and return their number.

    `matches` sees `columns` of the files that pass `among`. Each commit adds its rows to `counter`.
    The old files stay until vacuum. Safe to interrupt and to repeat.
    """
    table.refresh()
    started, total = table.stamp, 0
    done: set[str] = set()
    # Another writer may move rows into a file that this has not seen, so look until there is none.
    while pending := [
        file
        for file in table.files()
        if file["path"] not in done and loaded(file, "min", -inf) <= started and among(file)
    ]:
        for start in range(0, len(pending), _FILES_A_COMMIT):
            swap, matched = Swap(), 0
            for file in pending[start : start + _FILES_A_COMMIT]:
                if count := plan(swap, table, file, columns, matches, edit):
                    matched += count
                    if counter:
                        swap.counts[counter if isinstance(counter, str) else counter(file)] += count
                else:
                    done.add(file["path"])
            if swap.old and swap.commit(table):
                total += matched
                done.update(file.path for file in swap.new)
    return total


def plan(
    swap: Swap,
    table: Table,
    file: File,
    columns: Sequence[str],
    matches: Matcher,
    edit: Edit = without,
) -> int:
    """If any of a file's rows match, add its edited copy to `swap`. Returns how many match."""
    masks = [pc.fill_null(matches(rows), False) for rows in row_groups(table, file, columns)]
    count = sum(pc.sum(mask).as_py() or 0 for mask in masks)
    if count:
        swap.old.append(file)
        if edit is not without or count < sum(map(len, masks)):
            swap.new += write(table, file, _edited(whole_rows(table, file), masks, edit))
    return count


def row_groups(table: Table, file: File, columns: Sequence[str]) -> Iterator[pa.Table]:
    """A file's rows in parts, with just these columns, whether or not the file stores them."""
    return _parts(table, file, columns, _NARROW_ROWS)


def whole_rows(table: Table, file: File) -> Iterator[pa.Table]:
    """A file's rows as a copy would store them, a few at a time."""
    stored = [name for name in table.schema.names if name not in table.layout.partitions]
    return _parts(table, file, stored, _WIDE_ROWS)


def write(table: Table, like: File, parts: Iterable[pa.Table]) -> list[AddAction]:
    """One file in the partition of `like`, or none if there are no rows."""
    parts = filter(len, parts)
    if (first := next(parts, None)) is None:
        return []
    partition = {name: str(like[f"partition.{name}"]) for name in table.layout.partitions}
    return [table.writer.write_file(_gathered(chain([first], parts)), partition)]


def _parts(table: Table, file: File, columns: Sequence[str], most: int) -> Iterator[pa.Table]:
    schema = pa.schema(table.schema.field(name) for name in columns)
    with table.open(file["path"]) as parquet:
        present = set(parquet.schema_arrow.names)
        names = [name for name in columns if name in present]
        # A row group has a bound in bytes, which a number of rows has not.
        for group in range(parquet.num_row_groups):
            for batch in parquet.iter_batches(most, [group], names, use_threads=False):
                rows = pa.Table.from_batches([batch])
                if rows.schema != schema:
                    rows = _padded(table.typed(rows) if names else rows, schema, file)
                yield rows


def _edited(parts: Iterable[pa.Table], masks: list[Mask], edit: Edit) -> Iterator[pa.Table]:
    matched, start = pa.chunked_array(masks), 0
    for rows in parts:
        yield edit(rows, matched.slice(start, len(rows)))
        start += len(rows)


def _padded(rows: pa.Table, schema: pa.Schema, file: Mapping[str, object]) -> pa.Table:
    def absent(column: pa.Field) -> pa.Array:
        if (value := file.get(f"partition.{column.name}")) is None:
            return pa.nulls(len(rows), column.type)
        return pa.repeat(pa.scalar(value, column.type), len(rows))

    stored = dict(zip(rows.column_names, rows.columns, strict=True))
    columns = [stored[one.name] if one.name in stored else absent(one) for one in schema]
    return pa.table(columns, schema=schema)


def _gathered(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, size = [], 0
    for rows in parts:
        held.append(rows)
        size += rows.get_total_buffer_size()
        if size >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
