"""The data source and the Adobe load, beside Spark's own CSV reader on the same warm cluster.

It needs `make .tools/spark/.installed`. Memory is the whole cluster's, with its JVMs.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from benchmarks import adobe as feeds
from benchmarks import archives
from benchmarks.adobe_programs import by_csv_reader
from benchmarks.harness import Peak, best_of
from benchmarks.table import Row, speed
from piste import adobe
from piste.model.event import FIELDS
from tests.support.spark import environment

_TOOL = Path(__file__).parents[1] / ".tools" / "spark"
_TIER = "filter(from_json(contexts, '{}').data, one -> one.data.tier IS NOT NULL)".format(
    "data ARRAY<STRUCT<data: STRUCT<tier: STRING>>>"
)


def run(quick: bool) -> list[Row]:
    if not (_TOOL / ".installed").exists():
        return [Row("Spark", "", "not measured: make .tools/spark/.installed")]
    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", __spec__.name, scratch, *["quick"] * quick]
        variables = os.environ | environment(_TOOL, scratch)
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr[-3000:]
        return pickle.loads(Path(scratch, "rows").read_bytes())


def _measure(scratch: Path, quick: bool) -> list[Row]:
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.executor.memory": "2g",
        "spark.master.rest.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    scales = (1,) if quick else (1, 10)
    builder = SparkSession.builder.master("local-cluster[2,1,2048]").config(map=settings)
    with builder.getOrCreate() as spark:
        return [*_extract(spark, scratch, scales), *_adobe(spark, scratch, scales)]


def _extract(spark: Any, scratch: Path, scales: tuple[int, ...]) -> Iterator[Row]:
    from piste.spark import register

    def counted(frame: Any) -> list[Any]:
        return frame.selectExpr("count(tier)", "max(tier)", "max(event_id)").collect()

    def ours(folder: str) -> list[Any]:
        source = spark.read.format("snowplow")
        return counted(source.load(folder, select="event_id, context.data.tier AS tier"))

    def theirs(folder: str) -> list[Any]:
        schema = ", ".join(f"{name} STRING" for name in FIELDS)
        frame = spark.read.csv(folder, schema, sep="\t", quote="")
        return counted(frame.selectExpr("event_id", f"get({_TIER}, 0).data.tier AS tier"))

    register(spark)
    events, counts = archives.sample(scratch), [10, *(archives.USUAL * n for n in scales)]
    folders = [str(archives.write(scratch / f"{n}", archives.lines(events, n))) for n in counts]
    for _ in range(2):  # To warm up, too.
        assert (found := ours(folders[1])) == theirs(folders[1])
        assert found[0][0]
    for count, folder in zip(counts, folders, strict=True):
        (seconds, megabytes), (rival, _) = _best(partial(ours, folder), partial(theirs, folder))
        measured = (
            f"{seconds * 1000:,.0f} ms" if count == 10 else f"{count / seconds:,.0f} events/s"
        )
        ratio = speed(rival / seconds, "its CSV reader with from_json", None if count == 10 else 2)
        yield Row("Spark source, nested path", f"{count:,} events", measured, (ratio,), megabytes)


def _adobe(spark: Any, scratch: Path, scales: tuple[int, ...]) -> Iterator[Row]:
    from piste.spark import Cluster

    def ours(folder: Path) -> None:
        feed, cluster = adobe.Feed().with_outputs(events=False), Cluster(spark.sparkContext)
        (outcome,) = adobe.load(folder, mkdtemp(dir=scratch), feed, workers=cluster)
        assert outcome.state is adobe.State.LOADED, outcome

    def theirs(folder: Path) -> None:
        by_csv_reader(spark, folder, Path(mkdtemp(dir=scratch)))

    counts = [feeds.TINY, *(feeds.USUAL * scale for scale in scales)]
    folders = [feeds.deliver(scratch / f"feed-{count}", count) for count in counts]
    ours(folders[1])
    theirs(folders[1])
    for count, folder in zip(counts, folders, strict=True):
        (seconds, megabytes), (rival, _) = _best(partial(ours, folder), partial(theirs, folder))
        ratio = speed(rival / seconds, "its CSV reader", None if count == feeds.TINY else 3)
        measured = feeds.rate(count, seconds)
        yield Row("Adobe load on Spark, hits", f"{count:,} hits", measured, (ratio,), megabytes)


def _best(*jobs: Callable[[], object]) -> Iterator[tuple[float, float]]:
    return best_of(3, *(partial(_timed, job) for job in jobs))


def _timed(job: Callable[[], object]) -> tuple[float, float]:
    """Seconds and megabytes."""
    with Peak() as peak:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start, peak.megabytes


if __name__ == "__main__":
    rows = _measure(Path(sys.argv[1]), "quick" in sys.argv[2:])
    Path(sys.argv[1], "rows").write_bytes(pickle.dumps(rows))
