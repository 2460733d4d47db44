"""`piste backup`, `piste upkeep`, and a table after many small commits with upkeep on.

Those commits follow each other at once, so a round of upkeep comes after every 30, as it does at
one commit a second. Rounds are not in the commit time: in a loader they have a thread of their own.
The last commits take turns with a new table's first, so that a busy machine slows both alike.
The untimed commits in between leave out their empty columns, which halves the wait.
"""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from operator import truediv
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch
from uuid import uuid4

import psutil
import pyarrow as pa
from duckdb import DuckDBPyConnection
from msgspec.structs import astuple

import piste
from benchmarks import month_of_events
from benchmarks.harness import timed
from benchmarks.privacy import SIZES
from benchmarks.replay import PISTE
from benchmarks.table import Row, cost
from piste.iglu.resolver import Resolver
from piste.lake import events, sql
from piste.lake.atomic import Lines
from piste.lake.location import Lake
from piste.lake.once import OnceOnly
from piste.lake.placement import Versions
from piste.lake.table import Table, removal
from piste.lake.upkeep import Upkeep
from piste.model import clock
from piste.model.event import Event

COMMITS_A_ROUND = 30
EVENTS_A_COMMIT = 20
YOUNG = 200
QUERY = """SELECT page_urlpath, count(*), count(DISTINCT domain_userid) FROM events
    WHERE collector_date = '2024-03-10' GROUP BY ALL ORDER BY ALL"""

_EVENTS_A_FILE = 500
_COMPACT = """
import deltalake, sys
deltalake.DeltaTable(f"{sys.argv[1]}/lake/events").optimize.compact()
"""


class _Loader:
    def __init__(self, folder: Path) -> None:
        self.lake, self._commits = Lake.of(folder), 0
        self._writer = OnceOnly(Table(self.lake, events.LAYOUT), "event_key", timedelta(days=7))
        self._upkeep = Upkeep(self.lake)

    def commit(self, keys: list[str], rows: pa.Table) -> float:
        seconds = _timed(partial(self._writer.append, keys, lambda _: rows))
        self._commits += 1
        if self._commits % COMMITS_A_ROUND == 0:
            self.tend()
        return seconds

    def tend(self) -> None:
        assert not self._upkeep.round()


def run(quick: bool) -> Iterator[Row]:
    yield from map(_backup, SIZES[: 2 if quick else 3])
    yield from map(_merge, (8, 50, 500)[: 2 if quick else 3])
    yield from _aged(1000 if quick else 10_000)


def _backup(events: int) -> Row:
    data = month_of_events.folder(events)
    with TemporaryDirectory() as scratch:
        script = 'cp -r "$0" "$1" && find "$1" -exec sync {} +'
        copy = timed("sh", "-c", script, data, f"{scratch}/copy")
        ours = timed(*PISTE, "backup", f"{scratch}/backup", "--data", data)
    ratio = cost(ours.seconds / copy.seconds, "`cp` and `sync`")
    return Row(
        "`piste backup`", f"{events:,} events", f"{ours.seconds:.2f} s", (ratio,), ours.megabytes
    )


def _merge(files: int) -> Row:
    with TemporaryDirectory() as scratch:
        data = shutil.copytree(month_of_events.folder(SIZES[1]), Path(scratch, "data"))
        table = Lake.of(data).table("events")
        days = table.files()
        rows = pa.concat_tables(
            table.read(day).drop_columns(table.layout.partitions) for day in days
        )
        place = {"source": "tracker", "collector_date": "2024-03-10"}
        starts = (n * _EVENTS_A_FILE % (len(rows) - _EVENTS_A_FILE) for n in range(files))
        small = [table.write_file(rows.slice(start, _EVENTS_A_FILE), place) for start in starts]
        table.commit([*map(removal, days), *small], table.next_stamp())
        theirs = timed(sys.executable, "-c", _COMPACT, shutil.copytree(data, f"{scratch}/copy"))
        ours = timed(*PISTE, "upkeep", "--data", data)
        assert len(Lake.of(data).table("events").files()) < files / 4
    ratios = (
        cost(ours.cpu_seconds / theirs.cpu_seconds, "deltalake's compaction", what="CPU"),
        cost(ours.megabytes / theirs.megabytes, "it", what="memory"),
    )
    given = f"{files} files of {_EVENTS_A_FILE} events"
    return Row("`piste upkeep`", given, f"{ours.cpu_seconds:.1f} CPU-s", ratios, ours.megabytes)


def _aged(commits: int) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        old, young = _Loader(Path(scratch, "old")), _Loader(Path(scratch, "young"))
        late, early, memory = [], [], []
        for number, batch in enumerate(_batches(commits)):
            late.append(old.commit(*batch))
            if number < commits - YOUNG:
                memory.append(psutil.Process().memory_info().rss)
            else:
                early.append(young.commit(*batch))

        # Whole cycles of 100 commits, since a commit's cost grows from one checkpoint to the next.
        first, last, small, large = (
            median(all[-100:]) for all in (early, late, memory[:YOUNG], memory)
        )
        given = f"After {commits:,} commits"
        ratios = (
            cost(last / first, "a new table", 1.2, "CPU"),
            cost(large / small, "it", 1.2, "memory"),
        )
        yield Row("A commit", given, f"{1e3 * last:.0f} ms", ratios, large / 1e6)

        fresh, file = sql.open_duckdb(), sql.text(f"{scratch}/fresh.parquet")
        piste.connect(old.lake).execute(f"COPY events TO {file} (COMPRESSION zstd)")
        fresh.execute(f"CREATE VIEW events AS FROM {file}")
        loading = _query(old.lake, fresh)
        with patch.object(clock, "now", return_value=clock.now() + 2 * 3_600_000):
            old.tend()
        over = _query(old.lake, fresh)
    yield Row(
        "Query of a day being loaded; once over",
        given,
        f"{1e3 * loading[0]:.0f} ms; {1e3 * over[0]:.0f} ms",
        (
            cost(truediv(*loading), "fresh Parquet", 1.5, "CPU"),
            cost(truediv(*over), "it", 1.5, "CPU"),
        ),
    )


def _query(lake: Lake, fresh: DuckDBPyConnection) -> tuple[float, ...]:
    both = piste.connect(lake), fresh
    assert both[0].execute(QUERY).fetchall() == fresh.execute(QUERY).fetchall()
    turns = [[_timed(lambda db=db: db.execute(QUERY).fetchall()) for db in both] for _ in range(15)]
    return tuple(map(median, zip(*turns, strict=True)))


def _timed(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def _batches(commits: int) -> Iterator[tuple[list[str], pa.Table]]:
    """Parsed many at a time, outside the timing, so that no fixed cost hides a commit's growth."""
    versions = Versions(Resolver([], ttl=60))
    for first in range(0, commits, 100):
        lines = Lines([_line(first + s, n) for s in range(100) for n in range(EVENTS_A_COMMIT)])
        keys, rows = lines.event_keys(), events.event_rows(lines, versions, events.LAYOUT.schema)
        if YOUNG <= first < commits - YOUNG:
            rows = rows.select([n for n in rows.column_names if rows[n].null_count < len(rows)])
        for start in range(0, len(keys), EVENTS_A_COMMIT):
            yield keys[start : start + EVENTS_A_COMMIT], rows.slice(start, EVENTS_A_COMMIT)


def _line(second: int, n: int) -> bytes:
    at = f"2024-03-10 {second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}.000"
    fields = {
        "event_id": str(uuid4()),
        "collector_tstamp": at,
        "dvce_created_tstamp": at,
        "event": "page_view",
        "domain_userid": f"user-{(second // 60 * 7 + n) % 5000}",
        "page_urlpath": f"/product/{(second * 31 + n * n) % 200}",
    }
    return "\t".join(astuple(Event(**fields))).encode()
