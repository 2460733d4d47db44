"""Adobe feeds of 1,178 columns, against pandas and Spark. Every time includes start-up.

The peers are `pip install pandas pyarrow pyspark`, here or for the Python in PISTE_PEERS_PYTHON.
"""

import gzip
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.harness import Row
from tests.support import adobe as feeds

NAME = "shop_2018-08-01"
_BATCH = 10_000


def batches(count: int) -> Iterator[bytes]:
    """One generated batch, over and over with other hit ids."""
    template = feeds.tsv(feeds.hits(_BATCH, wide=True, trap_every=100), feeds.WIDE)
    for number in range(count // _BATCH):
        yield template.replace(b"%d\t" % (2**64 - 2) + b"92233", b"%d\t92233" % (2**63 + number))


def multi_file(folder: Path, parts: int, hits_each: int) -> list[Path]:
    from isal import igzip

    feeds.deliver(folder, [], NAME, "parts.tsv.gz", columns=feeds.WIDE, parts=0)
    files, rows = (
        [folder / f"{n + 1:02}-{NAME}.tsv.gz" for n in range(parts)],
        batches(parts * hits_each),
    )
    for path in files:
        with igzip.open(path, "wb") as file:
            for _ in range(hits_each // _BATCH):
                file.write(next(rows))
    counts = {f"{NAME}-lookup_data.tar.gz": None} | {path.name: hits_each for path in files}
    feeds.write_manifest(folder, NAME, counts)
    return files


def single_file(folder: Path, parts: list[Path]) -> None:
    from isal import igzip

    folder.mkdir()
    members = {"column_headers.tsv": "\t".join(feeds.WIDE).encode(), **feeds.LOOKUPS}
    members["hit_data.tsv"] = b"".join(gzip.decompress(part.read_bytes()) for part in parts)
    (folder / f"{NAME}.tar.gz").write_bytes(igzip.compress(feeds.pack("tar", members)))


def measure(*command: object) -> tuple[float, float]:
    """Seconds, and peak resident MB."""
    # Through a small parent, because a child's peak starts at its parent's size.
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", parent, *map(str, command)], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return time.perf_counter() - start, int(result.stdout.split()[-1]) / 1024


def load(source: Path, *options: str) -> tuple[float, float]:
    with TemporaryDirectory() as data:
        return measure(
            sys.executable, "-m", "piste", "adobe", "load", source, "--data", data, *options
        )


def run(quick: bool) -> Iterator[Row]:
    each = 20_000 if quick else 80_000
    python = os.environ.get("PISTE_PEERS_PYTHON", sys.executable)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        parts = multi_file(scratch / "multi-file", 2, each)
        single_file(scratch / "single-file", parts)
        (header := scratch / "header").write_text("\t".join(feeds.WIDE))
        peers = {}
        for peer, module in (("pandas", "pandas"), ("spark", "pyspark")):
            if subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode:
                yield f"Adobe: {peer}", f"not measured: pip install {module}", ""
                continue
            script = Path(__file__).with_name("adobe_peers.py")
            peers[peer] = measure(python, "-P", script, peer, header, mkdtemp(dir=scratch), *parts)[
                0
            ]
            yield f"Adobe: {peer}", f"{2 * each / peers[peer]:,.0f} hits/s", ""
        for layout in ("multi-file", "single-file"):
            for what, option, target in (
                ("hits", "--no-events", "6x"),
                ("hits and events", "--events", "3x"),
            ):
                seconds = load(scratch / layout, option)[0]
                ratios = "".join(
                    f", {taken / seconds:.1f}x {peer}" for peer, taken in peers.items()
                )
                yield (
                    f"Adobe: {layout} to {what}",
                    f"{2 * each / seconds:,.0f} hits/s{ratios}",
                    target,
                )
        if not quick:
            shutil.rmtree(scratch / "single-file")
            multi_file(scratch / "large", 1, 1_100_000)
            seconds, peak = load(scratch / "large")
            figure = f"{peak:,.0f} MB, {1_100_000 / seconds:,.0f} hits/s"
            yield "Adobe: a 2 GB part to hits and events", figure, "under 1,500 MB"
