"""The collector, with fsync before each answer, beside an empty handler on the same server."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import workloads
from benchmarks.harness import Peak, raw_request, requests_per_second, server
from benchmarks.table import Row, speed


def run(quick: bool) -> Iterator[Row]:
    for workload in ("GETs", "POSTs of one", workloads.USUAL, "POSTs of 100"):
        requests = [
            raw_request("POST" if it.body else "GET", workloads.target(it), it.headers, it.body)
            for it in workloads.requests(workload, 4000)
        ]
        rounds = [
            (*_rate("collector", requests), _rate("empty", requests)[0])
            for _ in range(1 if quick else 3)
        ]
        ours, megabytes, empty = map(median, zip(*rounds, strict=True))
        ratio = speed(ours / empty, "an empty handler", at_least=0.7)
        yield Row("Collector", workload, f"{ours:,.0f} requests/s", (ratio,), megabytes)


def _rate(kind: str, requests: list[bytes]) -> tuple[float, float]:
    with (
        TemporaryDirectory() as folder,
        server("benchmarks.servers", kind, folder) as (process, url),
        Peak(process.pid) as peak,
    ):
        return requests_per_second(url, requests, 3, Path(folder)), peak.megabytes
