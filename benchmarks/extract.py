"""The extractor beside the Python Analytics SDK and hand-written DuckDB, each in a new process."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from isal import igzip

import piste
from benchmarks.enrich import new_enricher, record
from benchmarks.harness import Row
from piste.demo.traffic import Traffic
from piste.model.event import FIELDS

_NESTED = "event_id, context.data.tier"
_ATOMIC = "app_id, event_id, collector_tstamp, domain_sessionidx, page_urlpath"
_SDK_LINES = 30_000
"""The SDK takes each line on its own, so its time on a larger file is scaled from this many."""

# A program prints the seconds that its work took, without starting Python or importing.
_PROGRAM = """
import sys, time
{}
file, start = sys.argv[1], time.perf_counter()
{}
print(time.perf_counter() - start)
"""
_SDK_IMPORTS = """
import gzip, itertools, json, os
from snowplow_analytics_sdk.event_transformer import transform
"""
_SDK_LOOP = f"""
out = open(os.devnull, "w")
lines = (gzip.open if file.endswith(".gz") else open)(file, "rt", encoding="utf-8")
for line in itertools.islice(lines, {_SDK_LINES}):
    event = transform(line[:-1])
"""
_SDK_NESTED = _PROGRAM.format(
    _SDK_IMPORTS, _SDK_LOOP + '    event["contexts_com_example_shop_customer_1"][0]["tier"]'
)
_SDK_JSON = _PROGRAM.format(_SDK_IMPORTS, _SDK_LOOP + '    out.write(json.dumps(event) + "\\n")')
_COLUMNS = dict.fromkeys(FIELDS, "VARCHAR") | {
    "collector_tstamp": "TIMESTAMP",
    "domain_sessionidx": "INTEGER",
}
_DUCKDB = f'''
rows = duckdb.sql(
    """SELECT {_ATOMIC} FROM read_csv('%s', delim = '\\t', quote = '', escape = '',
    header = false, auto_detect = false, columns = {_COLUMNS})""" % file
)
'''
_DUCKDB_ARROW = _PROGRAM.format(
    "import duckdb, pyarrow", _DUCKDB + "for _ in rows.to_arrow_reader(100_000): pass"
)
_DUCKDB_PARQUET = _PROGRAM.format(
    "import duckdb", _DUCKDB + "rows.to_parquet(sys.argv[2], compression='zstd')"
)
_PISTE = _PROGRAM.format(
    "import piste.extract.extraction", "for _ in piste.extract(file, sys.argv[2]).batches(): pass"
)


class _Run(NamedTuple):
    process: float
    work: float
    megabytes: float


def run(quick: bool) -> list[Row]:
    compileall.compile_dir(Path(piste.__file__).parent, quiet=1)  # As installing it does.
    rows = []
    with TemporaryDirectory() as name:
        folder = Path(name)
        posts = map(record, islice(Traffic(seed=5).posts(), 4000))
        lines = [line + b"\n" for good, line in new_enricher(folder).enrich(posts) if good]
        sample, small = b"".join(lines), lines[: len(lines) * 10**6 // sum(map(len, lines))]
        copies = (200 if quick else 2000) * 10**6 // len(sample)
        for text, times in ((b"".join(small), 1), (sample, copies)):
            for file, content in (("plain.tsv", text), ("gzip.gz", igzip.compress(text))):
                with (folder / file).open("wb") as output:
                    output.writelines([content] * times)
                label = f"{len(text) * times / 1e6:,.0f} MB {Path(file).stem}"
                rows += _compare(folder / file, label, text.count(b"\n") * times)
                (folder / file).unlink()
        (folder / "tiny.tsv").write_bytes(b"".join(lines[:10]))
        rows += _tiny(folder / "tiny.tsv")
    return rows


def _compare(file: Path, label: str, lines: int) -> Iterator[Row]:
    def sdk(program: str) -> _Run:
        part = _python("-c", program, file)
        work = part.work * max(1, lines / _SDK_LINES)
        return _Run(part.process - part.work + work, work, part.megabytes)

    def both(command: float, python: float) -> str:
        return f"command {command:.2f}x, Python {python:.2f}x"

    parquet = file.with_name("out.parquet")
    nested, atomic = (
        _extract(file, "--select", select, "--output", parquet) for select in (_NESTED, _ATOMIC)
    )
    whole = _extract(file, "--format", "jsonl", "--output", os.devnull)
    nested_api, atomic_api = (_python("-c", _PISTE, file, select) for select in (_NESTED, _ATOMIC))

    rival = sdk(_SDK_NESTED)
    speed = both(rival.process / nested.process, rival.work / nested_api.work)
    yield f"Extract a nested path, {label}", f"{speed} the SDK's speed", "20x or more"
    to_parquet = _python("-c", _DUCKDB_PARQUET, file, parquet)
    to_arrow = _python("-c", _DUCKDB_ARROW, file)
    cost = both(atomic.process / to_parquet.process, atomic_api.work / to_arrow.work)
    yield f"Extract atomic columns, {label}", f"{cost} DuckDB's time", "1.2x or less"
    speed = f"{sdk(_SDK_JSON).process / whole.process:.2f}x the SDK's speed"
    yield f"Extract whole events, {label}", speed, "3x or more"
    if lines < _SDK_LINES:  # A child's peak starts at this process's size, which would hide it.
        return
    peak = max(done.megabytes for done in (nested, atomic, whole, nested_api, atomic_api))
    yield f"Extract, peak memory, {label}", f"{peak:.0f} MB", "under 1 GB"


def _tiny(file: Path) -> Iterator[Row]:
    commands = {
        "a table": ("--select", _NESTED, "--format", "table"),
        "JSON": ("--format", "jsonl"),
    }
    for what, options in commands.items():
        pairs = [
            (
                _extract(file, *options, "--output", os.devnull),
                _python("-c", "import duckdb, pyarrow"),
            )
            for _ in range(5)
        ]
        ours, floor = (min(done.process for done in side) for side in zip(*pairs, strict=True))
        figure = f"{ours / floor:.2f}x importing DuckDB and Arrow ({ours:.2f} and {floor:.2f} s)"
        yield f"Extract 10 lines as {what}", figure, "2x or less"


def _extract(*arguments: object) -> _Run:
    return _python("-m", "piste", "extract", *arguments)


def _python(*arguments: object) -> _Run:
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    assert status == 0, command
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _Run(seconds, float(printed.split()[-1]) if printed else seconds, peak / 1e6)
