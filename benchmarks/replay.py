"""`piste failures` and `piste replay`, start-up included, after every event has failed.

A replay is set beside the live path: one process that enriches and loads the same requests. That
has no streams between its stages, which flatters it.
"""

import pickle
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import piste
from benchmarks import workloads
from benchmarks.harness import timed
from benchmarks.table import Row, cost, speed
from piste.demo.schemas import CUSTOMER
from support.shop import write_registry

PISTE = (sys.executable, "-m", "piste")

_LIVE = """
import pathlib, pickle, sys
from piste.lake.loader import Loader
from piste.lake.location import Lake
from piste.runtime import child, record
from piste.runtime.options import Options, UpSettings
from piste.runtime.stages.enrich import build_enricher

data, schemas, requests = map(pathlib.Path, sys.argv[1:])
options = Options(data, UpSettings(), (schemas,), offline=True)
record.write(options, None, None)
enricher, window = build_enricher(options), options.settings.loader.duplicate_window
loader = Loader(Lake.of(data), options.resolver(), window)
records = pickle.loads(requests.read_bytes())
child.relax_garbage_collection()
for start in range(0, len(records), 1000):
    outcomes = list(enricher.enrich(records[start : start + 1000]))
    loader.load_events([line for good, line in outcomes if good])
    loader.load_failures([line for good, line in outcomes if not good])
"""
_FIX = """
def fix(event):
    for customer in event.data("customer"):
        customer["pastOrders"] *= 2
"""
_GROUP = """
import duckdb, sys
print(duckdb.sql(f'''SELECT failure_type, schema, path, message, app_id, count(*),
    min(collector_tstamp), max(collector_tstamp), max(failure_id)
    FROM '{sys.argv[1]}/lake/failures/*=*/*.parquet' WHERE resolved_at IS NULL GROUP BY ALL'''))
"""


def run(quick: bool) -> Iterator[Row]:
    rows = [_rows(events) for events in (10, 10_000, 100_000)[: 2 if quick else 3]]
    for same_work in zip(*rows, strict=True):
        yield from same_work


def _rows(events: int) -> tuple[Row, Row]:
    with TemporaryDirectory() as scratch:
        live, plain, fixed, fix, requests = (
            Path(scratch, name) for name in ("live", "plain", "fixed", "fix.py", "requests")
        )
        records = map(workloads.record, workloads.requests(workloads.USUAL, events))
        requests.write_bytes(pickle.dumps([*records]))
        fix.write_text(_FIX)
        schemas = write_registry(Path(scratch, "registry"))
        baseline = timed(sys.executable, "-c", _LIVE, live, schemas, requests)

        (schemas / "schemas" / CUSTOMER.path).unlink()  # Every event has this entity.
        timed(sys.executable, "-c", _LIVE, plain, schemas, requests)
        shutil.copytree(plain, fixed)
        write_registry(schemas)
        listing = timed(*PISTE, "failures", "--data", plain)
        by_hand = timed(sys.executable, "-c", _GROUP, plain)
        replays = [
            timed(*PISTE, "replay", "--data", plain, stderr=DEVNULL),
            timed(*PISTE, "replay", "--data", fixed, "--fix", fix, stderr=DEVNULL),
        ]
        assert _count(plain) == _count(fixed) == _count(live) > 0

    given, ratio = f"{events:,} failures", listing.seconds / by_hand.seconds
    plainly, with_fix = (baseline.cpu_seconds / one.cpu_seconds for one in replays)
    return (
        Row(
            "`piste failures`",
            given,
            f"{listing.seconds:.2f} s",
            (cost(ratio, "DuckDB"),),
            listing.megabytes,
        ),
        Row(
            "`piste replay`; with a fix",
            given,
            "; ".join(f"{one.cpu_seconds:.1f} CPU-s" for one in replays),
            (speed(plainly, "live events", 0.5), speed(with_fix, "them", 0.5)),
            max(one.megabytes for one in replays),
        ),
    )


def _count(data: Path) -> int:
    return piste.connect(data).sql("SELECT count(*) FROM events").fetchall()[0][0]
