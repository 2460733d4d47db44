"""The part of making events that any process can do: map hits to staged files, and write them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction
from duckdb import DuckDBPyConnection

from piste.adobe import mapping
from piste.adobe.links import with_links
from piste.adobe.rules import Rules
from piste.adobe.store import Record
from piste.lake import adobe_views, sql
from piste.lake.files import TIMESTAMP, FileWriter, new_name, open_parquet, typed
from piste.storage import Folder
from piste.threads import map_ahead

_BATCH_ROWS = 65_536
_THREADS = min(pa.cpu_count(), 2)
_MEMORY = "500MB"
T = TypeVar("T")
R = TypeVar("R")


class Staged(NamedTuple):
    path: str | None
    """None if the hits gave no event."""
    schema: pa.Schema
    dates: list[date]
    timeless: int


def shared_stage(table: FileWriter) -> Folder:
    """It passes for a partition, so upkeep and erasure sweep up what a lost task leaves there."""
    stage = table.folder / "/".join(f"{name}=staged" for name in table.layout.partitions)
    if stage.is_local:
        with stage.outages():
            stage.filesystem.create_dir(stage.path())
    return stage


def open_database(scratch: Path) -> DuckDBPyConnection:
    return sql.open_duckdb().execute(
        f"""SET temp_directory = {sql.text(str(scratch / f"spill-{uuid4().hex}"))};
        SET memory_limit = '{_MEMORY}'; SET threads = {_THREADS}"""
    )


@dataclass(frozen=True)
class Mapper:
    record: Record
    hits: Folder
    lookups: Folder
    lookup_files: dict[str, list[str]]
    """For each column of `mapping.DECODED`."""
    stage: Folder
    among: Path | None = None
    """A Parquet file of the only keys to keep."""

    def __call__(self, files: Sequence[str], scratch: Path) -> Iterator[Staged]:
        with closing(open_database(scratch)) as db:
            db.execute(adobe_views.MACROS + mapping.MACROS)
            self._load_names(db, files)
            batches = (job for file in files for job in self._batches(file))
            yield from _in_parallel(lambda job: self._map(db, *job), batches)

    def _load_names(self, db: DuckDBPyConnection, files: Sequence[str]) -> None:
        """Keep only the ids in use: a lookup can have millions."""
        db.register("given", _countries())
        db.execute("CREATE TABLE countries AS FROM given")
        for column, paths in self.lookup_files.items():
            db.execute(f"CREATE TABLE names_{column} (id VARCHAR, name VARCHAR)")
            ids = []
            for path in files:
                with open_parquet(self.hits, path) as file:
                    stored = _plain(file.read([column, f"post_{column}"]))
                ids += [one.unique() for one in stored.columns]
            used = pa.chunked_array(ids, pa.string()).unique()
            found = []
            for path in paths:
                with open_parquet(self.lookups, path) as file:
                    rows = _plain(file.read(["id", "name"]))
                found.append(rows.filter(pc.is_in(rows["id"], used)))
            if found:
                db.register("given", pa.concat_tables(found))
                db.execute(
                    f"INSERT INTO names_{column} SELECT id, max(name) FROM given GROUP BY id"
                )

    def _batches(self, path: str) -> Iterator[tuple[pa.Table, str]]:
        with open_parquet(self.hits, path) as file:
            rules = Rules(self.record, set(file.schema_arrow.names))
            query = mapping.query(rules)
            for batch in file.iter_batches(_BATCH_ROWS, columns=list(rules.used)):
                rows = _plain(pa.table(batch))
                mine = pc.equal(rows["delivery"], pa.scalar(self.record.delivery, pa.string()))
                yield rows if pc.all(mine).as_py() else rows.filter(mine), query

    def _map(self, database: DuckDBPyConnection, hits: pa.Table, query: str) -> Staged:
        if self.among:
            keys = f"read_parquet({sql.text(str(self.among))})"
            query = f"FROM ({query}) WHERE event_key::UUID IN (SELECT key FROM {keys})"
        with closing(database.cursor()) as db:
            db.register("hits", hits)
            mapped: pa.Table = db.sql(query).to_arrow_table()
        timeless = mapped["collector_tstamp"].null_count
        rows = mapped.filter(pc.is_valid(mapped["collector_tstamp"])) if timeless else mapped
        if not len(rows):
            return Staged(None, rows.schema, [], timeless)
        rows, path = with_links(rows), new_name()  # Arrow's format all the same.
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with (
            self.stage.outages(),
            self.stage.filesystem.open_output_stream(self.stage.path(path)) as sink,
            pa.ipc.new_file(sink, rows.schema, options=options) as file,
        ):
            file.write(rows)
        return Staged(path, rows.schema, rows["collector_date"].unique().to_pylist(), timeless)


@dataclass(frozen=True)
class Writer:
    stage: Folder
    files: FileWriter
    schema: pa.Schema
    stamp: int

    def __call__(self, jobs: Sequence[tuple[str, pa.Array]], _: Path) -> Iterator[AddAction]:
        """A job is a staged file, and for each of its rows whether to keep it."""
        for files in _in_parallel(lambda job: self._write(*job), jobs):
            yield from files

    def _write(self, path: str, kept: pa.BooleanArray) -> list[AddAction]:
        with _opened(self.stage, path) as file:
            rows = file.read_all()
        if kept.false_count:
            rows = rows.filter(kept)
        now = pa.repeat(pa.scalar(self.stamp * 1000, TIMESTAMP), len(rows))
        rows = rows.append_column("load_tstamp", now).append_column("etl_tstamp", now)
        return self.files.write(typed(rows, self.schema))


def column(stage: Folder, path: str, place: int) -> pa.ChunkedArray:
    only = pa.ipc.IpcReadOptions(included_fields=[place])
    with _opened(stage, path, only) as file:
        return file.read_all().column(0)


@contextmanager
def _opened(
    stage: Folder, path: str, options: pa.ipc.IpcReadOptions | None = None
) -> Iterator[pa.ipc.RecordBatchFileReader]:
    with stage.open(path) as source, pa.ipc.open_file(source, options=options) as file:
        yield file


def _plain(rows: pa.Table) -> pa.Table:
    """Compaction stores text as string views, which Arrow cannot filter."""
    return rows.cast(pa.schema(dict.fromkeys(rows.column_names, pa.string())))


def _in_parallel(work: Callable[[T], R], jobs: Iterable[T]) -> Iterator[R]:
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from map_ahead(pool, work, jobs, _THREADS)


@cache
def _countries() -> pa.Table:
    import pycountry

    codes = [(country.alpha_3.lower(), country.alpha_2) for country in pycountry.countries]
    return pa.table(list(map(list, zip(*codes, strict=True))), names=["alpha_3", "alpha_2"])
