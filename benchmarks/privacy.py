"""`piste erase` of one device in a month of events, and what erasures cost the loader.

The baseline rewrites the files that have the id in its own column. It looks for no mention in
other columns, and leaves failures alone.
"""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import piste
from benchmarks import archives, month_of_events
from benchmarks.harness import timed
from benchmarks.replay import PISTE
from benchmarks.table import Row, cost, speed
from piste.lake.loader import Loader
from piste.lake.location import Lake
from piste.runtime.options import Options, UpSettings
from piste.runtime.privacy import Person, erase

SIZES = (5000, 100_000, 1_000_000)

_ERASED, _BATCH, _BATCHES = 10_000, 4000, 5
_DELETE = """
import duckdb, sys
files, theirs = f"'{sys.argv[1]}/lake/events/*/*/*.parquet'", f"domain_userid = '{sys.argv[2]}'"
for (file,) in duckdb.sql(f"SELECT DISTINCT filename FROM {files} WHERE {theirs}").fetchall():
    others = f"FROM '{file}' WHERE ({theirs}) IS NOT TRUE"
    duckdb.sql(f"COPY ({others}) TO '{sys.argv[3]}/copy.parquet' (COMPRESSION zstd)")
"""


def run(quick: bool) -> Iterator[Row]:
    yield from map(_erasure, SIZES[: 2 if quick else 3])
    yield _loading()


def _erasure(events: int) -> Row:
    with TemporaryDirectory() as scratch:
        data = shutil.copytree(month_of_events.folder(events), Path(scratch, "data"))
        ((device,),) = piste.connect(data).sql("SELECT min(domain_userid) FROM events").fetchall()
        by_hand = timed(sys.executable, "-c", _DELETE, data, device, scratch)
        ours = timed(
            *PISTE, "erase", "--data", data, "--domain-userid", device, "--yes", stderr=DEVNULL
        )
        assert (
            not piste.connect(data).sql(f"FROM events WHERE domain_userid = '{device}'").fetchall()
        )
    ratio = cost(ours.seconds / by_hand.seconds, "a DuckDB delete by id alone")
    return Row(
        "`piste erase`", f"{events:,} events", f"{ours.seconds:.1f} s", (ratio,), ours.megabytes
    )


def _loading() -> Row:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lines = [line[:-1] for line in archives.lines(archives.sample(folder), _BATCH * _BATCHES)]
        resolver = Options(folder, UpSettings(), (folder,), offline=True).resolver()
        with (
            closing(Loader(Lake.of(folder / "plain"), resolver, None)) as plain,
            closing(Loader(Lake.of(folder / "erased"), resolver, None)) as guarded,
        ):
            (folder / "erased/privacy.key").write_text(f"piste-key-1-{'0' * 64}")
            erase(Person([f"gone-{number}" for number in range(_ERASED)]), folder / "erased")
            batches = [lines[start : start + _BATCH] for start in range(0, len(lines), _BATCH)]
            turns = [[_seconds(one, batch) for one in (plain, guarded)] for batch in batches]
    usual, ours = map(min, zip(*turns, strict=True))
    rate = f"{_BATCH / ours:,.0f} events a CPU-second"
    return Row("Loader", f"{_ERASED:,} ids erased", rate, (speed(usual / ours, "one with none"),))


def _seconds(loader: Loader, lines: list[bytes]) -> float:
    started = time.process_time()
    assert loader.load_events(lines) == len(lines)
    return time.process_time() - started
