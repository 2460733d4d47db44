"""What people load feeds with today: `adobe_peers.py pandas|spark HEADER OUTPUT FILE...`."""

import sys
from pathlib import Path


def with_pandas(names: list[str], output: Path, files: list[str]) -> None:
    import pandas

    for number, file in enumerate(files):
        frame = pandas.read_csv(
            file,
            sep="\t",
            names=names,
            dtype=str,
            quoting=3,
            escapechar="\\",
            lineterminator="\n",
            encoding="latin-1",
        )
        frame.to_parquet(output / f"{number}.parquet")


def with_spark(names: list[str], output: Path, files: list[str]) -> None:
    """It splits rows at escaped newlines, so it does less than the whole job."""
    from pyspark.sql import SparkSession

    settings = {"spark.driver.memory": "4g", "spark.ui.enabled": "false"}
    settings |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    schema = ", ".join(f"{name} STRING" for name in names)
    frame = spark.read.csv(files, schema, sep="\t", quote="", encoding="ISO-8859-1")
    frame.write.parquet(str(output / "spark"))


if __name__ == "__main__":
    peer, header, output, *files = sys.argv[1:]
    globals()[f"with_{peer}"](Path(header).read_text().split(), Path(output), files)
