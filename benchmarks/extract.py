"""Extract and import beside the Python Analytics SDK and hand-written DuckDB.

A command is timed with its start-up, and so is its peer. A Python call and its peer are not.
"""

import compileall
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

import piste
from benchmarks import archives, extract_programs
from benchmarks.archives import USUAL
from benchmarks.extract_programs import ATOMIC, NESTED, SDK_LINES
from benchmarks.harness import Usage, best_of, timed
from benchmarks.table import Ratio, Row, cost, speed

_TINY = 10


class _Timing(NamedTuple):
    process: float
    work: float
    megabytes: float


def run(quick: bool) -> Iterator[Row]:
    compileall.compile_dir(Path(piste.__file__).parent, quiet=1)  # As installing it does.
    with TemporaryDirectory() as name:
        scratch = Path(name)
        events, folder = archives.sample(scratch), scratch / "archive"
        for count in (_TINY, USUAL) if quick else (_TINY, USUAL, 10 * USUAL):
            archives.write(folder, archives.lines(events, count))
            archive = _Archive(folder, count, f"{count:,} events")
            yield from archive.nested(python=True)
            if count == USUAL:
                yield archive.atomic()
                yield archive.whole()
            yield archive.imported()
            shutil.rmtree(folder)
        for what, change, files in (
            ("in gzip", dict, {"packed": True}),
            ("in 10,000 files", dict, {"each": USUAL // 10_000}),
            ("in Japanese", archives.in_japanese, {}),
            ("of 20 entities", archives.with_20_entities, {}),
        ):
            archives.write(folder, archives.lines(events, USUAL, change), **files)
            archive = _Archive(folder, USUAL, f"{USUAL:,} events {what}")
            yield from archive.nested(python=False)
            if "each" in files:
                yield archive.imported()
            shutil.rmtree(folder)


@dataclass
class _Archive:
    folder: Path
    events: int
    label: str

    def nested(self, python: bool) -> Iterator[Row]:
        sdk, ours, *calls = best_of(
            3,
            partial(self._program, "sdk_nested"),
            partial(self._extract, "parquet", "--select", NESTED),
            *[partial(self._program, "piste_nested")] * python,
        )
        target = None if self.events == _TINY else 20
        ratios = [speed(sdk.process / ours.seconds, "the Python SDK", target)]
        if self.events == _TINY:
            floor = timed(sys.executable, "-c", "import duckdb, pyarrow")
            ratios.append(cost(ours.seconds / floor.seconds, "importing DuckDB and Arrow", 2))
        yield self._row("`piste extract`, nested path", ours.seconds, ours.megabytes, *ratios)
        for call in calls:
            ratio = speed(sdk.work / call.work, "the Python SDK", target)
            yield self._row("`piste.extract()`, nested path", call.work, call.megabytes, ratio)

    def atomic(self) -> Row:
        peer, ours = best_of(
            3,
            partial(self._program, "duckdb_atomic"),
            partial(self._extract, "parquet", "--select", ATOMIC),
        )
        ratio = cost(ours.seconds / peer.process, "DuckDB", 1.2)
        return self._row("`piste extract`, atomic columns", ours.seconds, ours.megabytes, ratio)

    def whole(self) -> Row:
        sdk, ours = best_of(3, partial(self._program, "sdk_json"), partial(self._extract, "jsonl"))
        ratio = speed(sdk.process / ours.seconds, "the Python SDK", 3)
        return self._row("`piste extract`, whole events", ours.seconds, ours.megabytes, ratio)

    def imported(self) -> Row:
        scratch = self.folder.parent
        with TemporaryDirectory() as data:
            ours = self._piste("import", "--data", data, "--schemas", scratch, "--offline")
        ratio = speed(self._program("sdk_delta").process / ours.seconds, "the SDK with deltalake")
        return self._row("`piste import`", ours.seconds, ours.megabytes, ratio)

    def _extract(self, format: str, *options: str) -> Usage:
        output = os.devnull if format == "jsonl" else self.folder.with_name("out.parquet")
        return self._piste("extract", *options, "--format", format, "--output", output)

    def _piste(self, command: str, *options: object) -> Usage:
        return timed(sys.executable, "-m", "piste", command, self.folder, *options)

    def _program(self, name: str) -> _Timing:
        scratch = Path(mkdtemp(dir=self.folder.parent))
        usage = timed(sys.executable, "-P", extract_programs.__file__, name, self.folder, scratch)
        work = float((scratch / "seconds").read_text())
        scale = max(1, self.events / SDK_LINES) if name.startswith("sdk") else 1
        return _Timing(usage.seconds + work * (scale - 1), work * scale, usage.megabytes)

    def _row(self, work: str, seconds: float, megabytes: float, *ratios: Ratio) -> Row:
        rate = f"{self.events / seconds:,.0f} events/s"
        measured = f"{seconds * 1000:,.0f} ms" if self.events == _TINY else rate
        return Row(work, self.label, measured, ratios, megabytes)
