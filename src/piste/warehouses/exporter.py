"""Brings a warehouse's table level with the lake's, partition by partition.

Invariants:
- Rows and the state that describes them commit together, and only over the state that was read.
- The lake is read after the state, so a slow export never puts back what a faster one removed.
- Staged rows name the version that they build on. Once it has passed, anyone may delete them.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from piste import config
from piste.errors import PisteError
from piste.lake import sql
from piste.lake.location import Lake
from piste.lake.table import Table
from piste.warehouses import staging
from piste.warehouses.checksum import Checksum
from piste.warehouses.partitions import Partition, date_column, partitions
from piste.warehouses.settings import BigQuery, Redshift
from piste.warehouses.state import Mark, State
from piste.warehouses.warehouse import BusyError, DryRun, Warehouse

COMMIT_BYTES = 1 << 30
COMMIT_PARTITIONS = 200
_ATTEMPTS = 10


@dataclass
class Report:
    target: str
    rows: int = 0
    """How many were sent."""
    replaced: int = 0
    """Partitions that were sent."""
    removed: int = 0
    """Partitions that the lake no longer has."""
    unchanged: int = 0
    left_out: int = 0
    """Rows of the lake that the target lacks, by this export or an earlier one."""
    changed: Counter[str] = field(default_factory=Counter)
    """Values that did not fit, by column and cause."""

    def __str__(self) -> str:
        lines = [
            f"{self.target}: {self.rows:,} rows sent. Partitions: {self.replaced:,} replaced, "
            f"{self.removed:,} removed, {self.unchanged:,} unchanged.",
            *(f"{cause}: {count:,}." for cause, count in self.changed.items()),
        ]
        if self.left_out:
            lines.append(
                f"{self.left_out:,} rows are left out, because Redshift holds no text past 65,535 "
                "bytes, and no row past 4 MB. To cut long text, use --cut, or cut = true in a feed."
            )
        return "\n".join(lines)


def export(
    table: str,
    target: BigQuery | Redshift,
    data: str | os.PathLike[str] = "piste-data",
    *,
    lake: str | None = None,
    dry_run: Callable[[str], None] | None = None,
    offline: bool = False,
) -> Report:
    """Make `target` equal to a table of the lake, but for the rows in `Report.left_out`.

    Given `dry_run`, such as `print`, it changes nothing and passes each statement and job to that.
    With `offline` too, it does not connect, and shows a first export.
    """
    if offline and not dry_run:
        raise PisteError("--offline only shows what an export would do. Add --dry-run.")
    source = Lake.to_read(data, lake).table(table)
    return export_table(source, target, DryRun(dry_run, offline) if dry_run else None)


def export_table(table: Table, target: BigQuery | Redshift, dry: DryRun | None = None) -> Report:
    name = target.table or table.layout.name.replace("/", "_")
    config.parse(type(target), target.model_dump() | {"table": name}, "Name the target with --into")
    warehouse: Warehouse
    if isinstance(target, BigQuery):
        from piste.warehouses.bigquery import BigQueryTable

        warehouse = BigQueryTable(target, name, dry)
    else:
        from piste.warehouses.redshift import RedshiftTable

        warehouse = RedshiftTable(target, name.lower(), dry)
    with closing(warehouse):
        return _Export(table, warehouse, isinstance(target, Redshift) and target.cut).run()


class _Export:
    def __init__(self, table: Table, warehouse: Warehouse, cut: bool) -> None:
        self._table, self._warehouse, self._cut = table, warehouse, cut
        self._db = sql.open_duckdb()
        self._report = Report(warehouse.shown)

    def run(self) -> Report:
        view = self._look()
        for attempt in range(_ATTEMPTS - 1):
            try:
                return self._attempt(*view)
            except PisteError as error:
                # A lost race or a vacuumed file can show as any error, so look at what has moved.
                before, view = (*view, self._paths()), self._look()
                if view != before[:2] or before[2] - self._paths():
                    continue
                if not isinstance(error, BusyError):
                    raise
                time.sleep(min(2**attempt / 2, 60))
                view = self._look()
        return self._attempt(*view)

    def _look(self) -> tuple[State | None, Sequence[Any]]:
        state, columns = self._warehouse.state(), self._warehouse.columns()
        if columns and not state:  # Another export may have just created both.
            state, columns = self._warehouse.state(), self._warehouse.columns()
        self._table.refresh()
        return state, columns

    def _paths(self) -> set[str]:
        return {file["path"] for file in self._table.files()}

    def _attempt(self, state: State | None, columns: Sequence[Any]) -> Report:
        table, warehouse = self._table, self._warehouse
        state = self._claim(state, exists=bool(columns))
        needs_commit = warehouse.prepare(table.schema, date_column(table), columns)
        # What a killed export staged is safe to delete once a commit has passed its version.
        needs_commit |= state.version in map(state.staged_for, warehouse.staged())
        found = partitions(table)
        gone = [Partition(key, []) for key in state.marks if key not in found]
        due = [one for one in found.values() if not self._is_sent(one, state.marks.get(one.key))]
        for group in list(_groups(gone + due)) or [[]] * needs_commit:
            state = self._commit(state, group)
        for name in warehouse.staged():
            if (version := state.staged_for(name)) is not None and version < state.version:
                warehouse.unstage(name)
        self._report.unchanged = max(0, len(found) - self._report.replaced)
        self._report.left_out = sum(mark.left_out for mark in state.marks.values())
        return self._report

    def _claim(self, state: State | None, *, exists: bool) -> State:
        """The state of a target that is this table's to change."""
        warehouse, source = self._warehouse, self._table.id
        if exists and not (state and state.source == source):
            origin = "a copy of another lake table" if state else "not a table that Piste made"
            raise PisteError(
                f"{warehouse.shown} is {origin}. Choose another with --into, or drop it first."
            )
        if not state:
            warehouse.create_state(state := State(source))
        elif not exists and (state.marks or state.source != source):  # It was dropped.
            old, state = state, State(source, state.id, state.version + 1)
            warehouse.commit(old, state, [], None)
        return state

    def _is_sent(self, partition: Partition, mark: Mark | None) -> bool:
        return bool(mark and mark.files == partition.digest and not self._would_gain(mark))

    def _would_gain(self, mark: Mark) -> bool:
        return bool(mark.left_out and self._cut and not mark.cut)

    def _commit(self, old: State, group: Sequence[Partition]) -> State:
        warehouse, marks = self._warehouse, dict(old.marks)
        removed, sent = [], []
        for partition in group:
            if not partition.files:
                removed.append(partition.key)
                del marks[partition.key]
            elif (mark := marks.get(partition.key)) and self._is_only_rewritten(partition, mark):
                marks[partition.key] = msgspec.structs.replace(mark, files=partition.digest)
            else:
                sent.append(partition)

        name = old.staging_name()
        warehouse.changed.clear()
        try:
            batches = (rows for partition in sent for rows in self._fitted(partition, marks))
            staging.stage(batches, partial(warehouse.send, name))
            count = sum(marks[one.key].rows - marks[one.key].left_out for one in sent)
            new = replace(old, version=old.version + 1, marks=marks)
            warehouse.commit(old, new, removed + [one.key for one in sent], name if count else None)
        finally:
            if sent:
                with suppress(PisteError):  # The last step of an export tries again, and tells.
                    warehouse.unstage(name)
        self._report.rows += count
        self._report.replaced += len(sent)
        self._report.removed += len(removed)
        self._report.changed += warehouse.changed
        return new

    def _is_only_rewritten(self, partition: Partition, mark: Mark) -> bool:
        if mark.rows != partition.rows or self._would_gain(mark):
            return False
        checksum = Checksum(self._db)
        for rows in partition.batches(self._table):
            checksum.add(rows)
        return str(checksum) == mark.checksum

    def _fitted(self, partition: Partition, marks: dict[str, Mark]) -> Iterator[pa.Table]:
        """Its rows for the warehouse. Its mark is set once they have all been taken."""
        checksum, count, kept = Checksum(self._db), 0, 0
        for rows in partition.batches(self._table):
            checksum.add(rows)
            fitted = self._warehouse.fit(rows)
            count, kept = count + len(rows), kept + len(fitted)
            yield fitted
        marks[partition.key] = Mark(partition.digest, str(checksum), count, count - kept, self._cut)


def _groups(due: Sequence[Partition]) -> Iterator[list[Partition]]:
    """Large enough to spare the warehouse's quotas, and small enough to lose little in a crash."""
    group: list[Partition] = []
    size = 0
    for partition in due:
        group.append(partition)
        size += partition.size
        if size >= COMMIT_BYTES or len(group) >= COMMIT_PARTITIONS:
            yield group
            group, size = [], 0
    if group:
        yield group
