"""Adobe feeds of 1,178 columns in two parts, beside pandas and Spark's CSV reader.

The command is timed with its start-up, and so are its peers. The Python call and its peers are not.
The peers are `pip install pandas pyarrow pyspark`, here or for the Python in PISTE_PEERS_PYTHON.
"""

import os
import random
import subprocess
import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from isal import igzip

from benchmarks import adobe_programs
from benchmarks.harness import Usage, timed
from benchmarks.table import Row, speed
from tests.support import adobe as feeds

TINY, USUAL = 100, 40_000
_NAME = "shop_2018-08-01"
_PEERS = {"pandas": "pandas", "Spark": "pyspark"}
_PYTHON = os.environ.get("PISTE_PEERS_PYTHON", sys.executable)


def run(quick: bool) -> Iterator[Row]:
    if missing := [module for module in _PEERS.values() if not _can_import(module)]:
        yield Row("Adobe", "", f"not measured: pip install {' '.join(missing)}")
        return
    for hits in (TINY, USUAL) if quick else (TINY, USUAL, 10 * USUAL):
        yield from _compare(hits)
    yield from _compare(USUAL // 2, dense=True)


def deliver(folder: Path, hits: int, dense: bool = False) -> Path:
    """Generated hits, over and over with other ids. Dense ones fill half of all columns."""
    made = feeds.hits(min(hits, 2000 if dense else 10_000), wide=True, trap_every=100)
    if dense:
        rng = random.Random(1)
        words = [f"{trap} {number}" for trap in feeds.TRAPS for number in range(50)]
        for hit in made:
            names = rng.sample(feeds.WIDE[len(feeds.CORE) :], len(feeds.WIDE) // 2)
            hit |= zip(names, rng.choices(words, k=len(names)), strict=True)
    rows = cycle([feeds.tsv([hit | {"hitid_low": "\0"}], feeds.WIDE) for hit in made])
    feeds.deliver(folder, [], _NAME, "parts.tsv.gz", columns=feeds.WIDE, parts=0)
    counts: dict[str, int | None] = {f"{_NAME}-lookup_data.tar.gz": None}
    for part in range(2):
        counts[name := f"{part + 1:02}-{_NAME}.tsv.gz"] = hits // 2
        with igzip.open(folder / name, "wb") as file:
            file.writelines(next(rows).replace(b"\0", b"%d" % n) for n in range(part, hits, 2))
    feeds.write_manifest(folder, _NAME, counts)
    (folder / ".columns").write_text("\t".join(feeds.WIDE))
    return folder


def rate(hits: int, seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms" if hits == TINY else f"{hits / seconds:,.0f} hits/s"


def _compare(hits: int, dense: bool = False) -> Iterator[Row]:
    def row(work: str, seconds: float, used: Usage, rivals: list[float], target: int) -> Row:
        ratios = tuple(
            speed(rival / seconds, peer, None if hits == TINY else target)
            for peer, rival in zip(names, rivals, strict=True)
        )
        given = f"{hits:,} {'dense hits full of escapes' if dense else 'hits'}"
        return Row(work, given, rate(hits, seconds), ratios, used.megabytes)

    # Spark's reader would make some sixty broken rows of each dense hit, which is no comparison.
    names = ["pandas"] if dense else list(_PEERS)
    with TemporaryDirectory() as scratch:
        folder = deliver(Path(scratch), hits, dense)
        peers = [_program(_PYTHON, peer.lower(), folder) for peer in names]
        processes = [usage.seconds for usage, _ in peers]
        used = _load(folder, "--no-events")
        yield row("`piste adobe load`, hits", used.seconds, used, processes, 6)
        if not dense:
            used, seconds = _program(sys.executable, "piste", folder)
            yield row("`adobe.load()`, hits", seconds, used, [work for _, work in peers], 6)
        if hits >= USUAL:
            used = _load(folder, "--events")
            yield row("`piste adobe load`, hits and events", used.seconds, used, processes, 3)


def _load(folder: Path, option: str) -> Usage:
    with TemporaryDirectory() as data:
        return timed(sys.executable, "-m", "piste", "adobe", "load", folder, "--data", data, option)


def _program(python: str, name: str, folder: Path) -> tuple[Usage, float]:
    with TemporaryDirectory() as scratch:
        command = (python, "-P", adobe_programs.__file__, name, folder, scratch)
        usage = timed(*command, stderr=subprocess.DEVNULL)
        return usage, float(Path(scratch, "seconds").read_text())


def _can_import(module: str) -> bool:
    return not subprocess.run([_PYTHON, "-c", f"import {module}"], capture_output=True).returncode
