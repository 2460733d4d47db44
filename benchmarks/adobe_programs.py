"""Ways to load a feed: `adobe_programs.py pandas|spark|piste FOLDER SCRATCH`.

Each starts what it needs and returns its work, whose seconds are left in `SCRATCH/seconds`.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Work = Callable[[], object]


def with_piste(folder: Path, scratch: Path) -> Work:
    from piste import adobe

    def work() -> None:
        (outcome,) = adobe.load(folder, scratch, adobe.Feed().with_outputs(events=False))
        assert outcome.state is adobe.State.LOADED, outcome

    return work


def with_pandas(folder: Path, scratch: Path) -> Work:
    import pandas

    def work() -> None:
        for file in folder.glob("*.tsv.gz"):
            pandas.read_csv(
                file,
                sep="\t",
                names=_columns(folder),
                dtype=str,
                quoting=3,
                escapechar="\\",
                lineterminator="\n",
                encoding="latin-1",
            ).to_parquet(scratch / f"{file.name}.parquet")

    return work


def with_spark(folder: Path, scratch: Path) -> Work:
    from pyspark.sql import SparkSession

    settings = {"spark.driver.memory": "4g", "spark.ui.enabled": "false"}
    settings |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    return lambda: by_csv_reader(spark, folder, scratch)


def by_csv_reader(spark: Any, folder: Path, scratch: Path) -> None:
    """It splits rows at escaped newlines, so it does less than the whole job."""
    schema = ", ".join(f"{name} STRING" for name in _columns(folder))
    files = [str(file) for file in folder.glob("*.tsv.gz")]
    frame = spark.read.csv(files, schema, sep="\t", quote="", encoding="ISO-8859-1")
    frame.write.parquet(str(scratch / "spark"))


def _columns(folder: Path) -> list[str]:
    return (folder / ".columns").read_text().split()


if __name__ == "__main__":
    folder, scratch = map(Path, sys.argv[2:])
    work, start = globals()[f"with_{sys.argv[1]}"](folder, scratch), time.perf_counter()
    work()
    (scratch / "seconds").write_text(str(time.perf_counter() - start))
