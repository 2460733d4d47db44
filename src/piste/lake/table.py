"""The one writer of Delta tables.

Invariants:
- Data files are synced before the commit that names them, and the log before `commit` returns.
- Every commit moves one shared Delta transaction id, so a commit through a stale snapshot fails.
- That id's version is the commit's `load_tstamp` in milliseconds, and it only grows. Whoever has
  seen the table up to one stamp finds everything new above it, however files were rewritten.
- Counters are Delta transaction versions too: they commit with the rows and outlive log clean-up.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction

from piste import disk
from piste.errors import PisteError, TransientError
from piste.model import clock

FORMAT = 1
TIMESTAMP = pa.timestamp("us", "UTC")

_FORMAT_PROPERTY = "piste.format"
_STAMP = "stamp"
_LOST_RACE = re.compile(r"[Cc]oncurrent|changed since|already exists|transaction: \d+$")


class ConflictError(Exception):
    """Another writer committed first. Refresh, work the batch out again, and retry."""


@dataclass(frozen=True)
class Layout:
    name: str
    schema: pa.Schema
    """The columns of a new table."""
    partitions: tuple[str, ...]
    statistics: tuple[str, ...]
    """Timestamp or text columns. Never a user identifier: the log would outlive its erasure."""
    properties: Mapping[str, str] = field(default_factory=dict)
    """Recorded when the table is created."""


def open_delta(path: Path) -> DeltaTable:
    try:
        delta = DeltaTable(path)
    except (DeltaError, OSError) as error:
        newest = max((path / "_delta_log").glob("*.json"), default=path)
        raise PisteError(
            f"Cannot read the log of the table {path}: {error}. If a power cut left {newest} "
            "unfinished, delete that file: its rows are then loaded again from their source."
        ) from error
    disk.check_format(path, int(delta.metadata().configuration.get(_FORMAT_PROPERTY, 0)), FORMAT)
    return delta


class Table:
    """One snapshot of a table, which moves only on `refresh`, `evolve` and `commit`."""

    def __init__(self, lake: Path, layout: Layout) -> None:
        self.layout = layout
        self.path = lake.resolve() / layout.name
        self._counters: dict[str, int] = {}
        with self._outages():
            disk.make_folder(self.path / "_delta_log")
            self._delta = open_delta(self.path) if self._exists() else self._create()
            self._synced_version = self._delta.version() - 1
            self._settle()

    @property
    def id(self) -> str:
        return str(self._delta.metadata().id)

    @property
    def properties(self) -> Mapping[str, str]:
        return self._delta.metadata().configuration

    @property
    def stamp(self) -> int:
        """The latest commit's `load_tstamp`, in epoch milliseconds."""
        return self.counter(_STAMP)

    def next_stamp(self) -> int:
        return max(clock.now(), self.stamp + 1)

    def counter(self, name: str) -> int:
        if name not in self._counters:
            self._counters[name] = self._delta.transaction_version(f"piste.{name}") or 0
        return self._counters[name]

    def refresh(self) -> None:
        with self._outages():
            version = self._delta.version()
            self._delta.update_incremental()
            if self._delta.version() != version:
                self._counters.clear()
                self._settle()

    def evolve(self, schema: pa.Schema) -> None:
        """Add the columns and nested fields that the table lacks. Raises `ConflictError`."""
        stored = {field.name: field.type for field in self.schema}
        added = [
            field
            for field in schema
            if field.name not in stored
            or widened(stored[field.name], field.type) != stored[field.name]
        ]
        if added:
            with self._outages():
                # With retries, the snapshot could move past rows that the caller has not seen.
                self._delta.alter.add_columns(
                    Schema.from_arrow(pa.schema(added)).fields,
                    commit_properties=CommitProperties(max_commit_retries=0),
                )
                self._settle()

    def write(self, rows: pa.Table) -> list[AddAction]:
        """Write one durable file per partition. They are not in the table until committed."""
        names = list(self.layout.partitions)
        rows = rows.cast(pa.schema(self.schema.field(name) for name in rows.column_names))
        partitions = rows.group_by(names, use_threads=False).aggregate([]).to_pylist()
        files = []
        for values in partitions:
            part = rows
            if len(partitions) > 1:
                for name, value in values.items():
                    part = part.filter(pc.field(name) == value)
            texts = {name: str(value) for name, value in values.items()}
            files.append(self.write_file(part.drop_columns(names), texts))
        return files

    def write_file(self, rows: pa.Table, partition: dict[str, str]) -> AddAction:
        """Write rows as they are, from any thread. Columns that they lack read as null."""
        with self._outages():
            return self._write_file(rows, partition)

    def discard(self, actions: Sequence[AddAction | RemoveAction]) -> None:
        """Delete files that were written and will never be committed."""
        for action in actions:
            if isinstance(action, AddAction):
                (self.path / action.path).unlink(missing_ok=True)

    def commit(
        self,
        actions: Sequence[AddAction | RemoveAction],
        stamp: int,
        counters: Mapping[str, int] = {},
    ) -> None:
        """Apply file actions and set counters, durably and at once. Raises `ConflictError`."""
        versions = {_STAMP: stamp, **counters}
        transactions = [Transaction(f"piste.{name}", value) for name, value in versions.items()]
        known, version = self._counters | versions, self._delta.version()
        try:
            with self._outages():
                self._delta.create_write_transaction(
                    list(actions),
                    "append",
                    self._delta.schema(),
                    list(self.layout.partitions),
                    commit_properties=CommitProperties(app_transactions=transactions),
                )
        except ConflictError:
            self.discard(actions)
            raise
        self.refresh()
        if self._delta.version() == version + 1:
            self._counters = known  # Nobody else wrote, which saves a scan of the log for each.

    def files(self) -> list[dict[str, Any]]:
        """The snapshot's files: `path`, `partition.NAME`, `min.NAME`, `max.NAME` and so on."""
        return list(pa.table(self._delta.get_add_actions(flatten=True)).to_pylist())

    def read(self, file: Mapping[str, Any], columns: Sequence[str] | None = None) -> pa.Table:
        """One file's stored columns, or all its rows with their partition values."""
        path = self.path / file["path"]
        try:
            with self._outages(), pq.ParquetFile(path) as parquet:
                rows = parquet.read(columns, use_threads=False)
        except pa.ArrowInvalid as error:
            raise TransientError(
                f"{path} is damaged ({error}). Restore it from a backup."
            ) from error
        # Other tools' compaction stores text as string views, which Arrow cannot filter.
        rows = rows.cast(pa.schema(self.schema.field(name) for name in rows.column_names))
        for name in self.layout.partitions if columns is None else ():
            rows = rows.append_column(name, pa.repeat(file[f"partition.{name}"], len(rows)))
        return rows

    def _exists(self) -> bool:
        return DeltaTable.is_deltatable(str(self.path))

    def _create(self) -> DeltaTable:
        try:
            return DeltaTable.create(
                self.path,
                self.layout.schema,
                mode="ignore",
                partition_by=list(self.layout.partitions),
                name=self.layout.name,
                configuration={
                    **self.layout.properties,
                    _FORMAT_PROPERTY: str(FORMAT),
                    "delta.dataSkippingStatsColumns": ",".join(self.layout.statistics),
                },
                raise_if_key_not_exists=False,
            )
        except CommitFailedError:  # Another writer has just created it.
            return DeltaTable(self.path)

    def _settle(self) -> None:
        """Take in a new snapshot, and sync its log: deltalake does not, nor did a killed writer."""
        self.schema: pa.Schema = pa.schema(self._delta.schema().to_arrow())
        log = self.path / "_delta_log"
        written = [
            log / f"{version:020}.{kind}"
            for version in range(self._synced_version + 1, self._delta.version() + 1)
            for kind in ("json", "checkpoint.parquet")
        ]
        disk.sync(*filter(Path.exists, [*written, log / "_last_checkpoint"]), log)
        self._synced_version = self._delta.version()

    def _write_file(self, rows: pa.Table, partition: dict[str, str]) -> AddAction:
        folder = self.path.joinpath(*(f"{name}={value}" for name, value in partition.items()))
        disk.make_folder(folder)
        file = folder / f"part-{uuid4().hex}.zstd.parquet"
        # On failure this removes the file, so retries on a full disk leave nothing behind.
        pq.write_table(
            rows,
            file,
            compression="zstd",
            write_statistics=list(self.layout.statistics),
            store_schema=False,
        )
        disk.sync(file, folder)
        statistics = json.dumps(_statistics(rows, self.layout.statistics))
        relative = str(file.relative_to(self.path))
        return AddAction(relative, file.stat().st_size, partition, clock.now(), True, statistics)

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (DeltaError, OSError) as error:
            # deltalake raises the same error for a lost race as for a full disk.
            if isinstance(error, CommitFailedError) and _LOST_RACE.search(str(error)):
                raise ConflictError from error
            raise TransientError(
                f"Cannot use the table {self.path}: {error}. Check the disk and its free space."
            ) from error


def removal(file: Mapping[str, Any]) -> RemoveAction:
    return RemoveAction(file["path"], True, clock.now())


def widened(stored: pa.DataType, wanted: pa.DataType) -> pa.DataType | None:
    """`stored` with the nested fields that only `wanted` has, or None if their types clash."""
    if pa.types.is_struct(stored) and pa.types.is_struct(wanted):
        types = {field.name: field.type for field in stored}
        for child in wanted:
            types[child.name] = widened(types.get(child.name, child.type), child.type)
        return None if any(t is None for t in types.values()) else pa.struct(types)
    if pa.types.is_list(stored) and pa.types.is_list(wanted):
        item = widened(stored.value_type, wanted.value_type)
        return None if item is None else pa.list_(item)
    return stored if stored == wanted else None


def _statistics(rows: pa.Table, names: Sequence[str]) -> dict[str, Any]:
    lows, highs, nulls = {}, {}, {}
    for name in names:
        column = rows[name]
        nulls[name] = column.null_count
        if column.null_count == len(column):
            continue
        low, high = pc.min_max(column).values()
        if column.type != TIMESTAMP:
            lows[name], highs[name] = low.as_py(), high.as_py()
        elif low.value >= 0:  # A wrong clock can give year 0, which would break the log's readers.
            # The log keeps milliseconds, so round outwards.
            lows[name] = clock.to_iso(low.value // 1000)
            highs[name] = clock.to_iso(min(-(-high.value // 1000), clock.LATEST))
    return {"numRecords": len(rows), "minValues": lows, "maxValues": highs, "nullCount": nulls}
