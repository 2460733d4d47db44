"""Ways to read an archive: `extract_programs.py NAME FOLDER SCRATCH`.

Each imports what it needs and returns its work, whose seconds are left in `SCRATCH/seconds`.
"""

import gzip
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

NESTED = "event_id, context.data.tier"
ATOMIC = "app_id, event_id, collector_tstamp, domain_sessionidx, page_urlpath"
SDK_LINES = 30_000
"""The SDK takes each line on its own, so its time on more is scaled from this many."""

Work = Callable[[], object]


def piste_nested(folder: Path, _: Path) -> Work:
    from piste.extract.extraction import extract

    return lambda: sum(map(len, extract(folder, NESTED).batches()))


def sdk_nested(folder: Path, _: Path) -> Work:
    events = _by_sdk(folder)
    return lambda: [event["contexts_com_example_shop_customer_1"][0]["tier"] for event in events]


def sdk_json(folder: Path, _: Path) -> Work:
    lines = (json.dumps(event) + "\n" for event in _by_sdk(folder))
    return lambda: Path(os.devnull).open("w").writelines(lines)


def sdk_delta(folder: Path, scratch: Path) -> Work:
    """It looks for no duplicates and reads no schemas, so it does less than an import."""
    import pyarrow as pa
    from deltalake import write_deltalake

    def work() -> None:
        while batch := list(islice(events, 10_000)):
            rows = pa.Table.from_struct_array(pa.array(batch))
            write_deltalake(scratch / "table", rows, mode="append", schema_mode="merge")

    events = _by_sdk(folder)
    return work


def duckdb_atomic(folder: Path, scratch: Path) -> Work:
    import duckdb

    from piste.model.event import FIELDS

    types = dict.fromkeys(FIELDS, "VARCHAR")
    types |= {"collector_tstamp": "TIMESTAMP", "domain_sessionidx": "INTEGER"}
    query = f"""SELECT {ATOMIC} FROM read_csv('{folder}/*', delim = '\\t', quote = '', escape = '',
        header = false, auto_detect = false, columns = {types})"""
    return lambda: duckdb.sql(query).to_parquet(str(scratch / "out.parquet"), compression="zstd")


def _by_sdk(folder: Path) -> Iterator[dict[str, Any]]:
    from snowplow_analytics_sdk.event_transformer import transform

    def lines() -> Iterator[str]:
        for path in sorted(folder.iterdir()):
            with (gzip.open if path.suffix == ".gz" else open)(
                path, "rt", encoding="utf-8"
            ) as file:
                yield from file

    return (transform(line[:-1]) for line in islice(lines(), SDK_LINES))


if __name__ == "__main__":
    folder, scratch = map(Path, sys.argv[2:])
    work, start = globals()[sys.argv[1]](folder, scratch), time.perf_counter()
    work()
    (scratch / "seconds").write_text(str(time.perf_counter() - start))
