"""Each stage's CPU time on Kafka, beside the same stage on the standard or embedded streams."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

import pybase64

from benchmarks.harness import Peak, cpu_seconds, raw_request, requests_per_second
from benchmarks.table import Row, speed
from benchmarks.workloads import record
from piste.demo.traffic import PATH, Post, Traffic
from piste.enrich.configure import DEFAULTS
from piste.streams.consume import retrying
from support.brokers import Kafka, free_ports, open_stream
from support.pipeline import PISTE, wait_until
from support.shop import write_registry
from support.stages import status

_ENRICHMENT_SCHEMA = "iglu:com.snowplowanalytics.snowplow/{}/jsonschema/1-0-0"
_EVENTS = (10, 20_000, 200_000)
_EVENTS_A_POST = (1, 10, 100)
_COLLECTING_SECONDS = 3

Records = list[bytes]
T = TypeVar("T")


class _Spent(NamedTuple):
    cpu_seconds: float
    megabytes: float


def run(quick: bool) -> Iterator[Row]:
    if not (libs := Path(__file__).parents[1] / ".tools/kafka/libs").exists():
        sys.exit("This benchmark needs Kafka. Install it with `make tools`.")
    sizes = slice(2 if quick else 3)
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = write_registry(Path(name))
        _write_enrichments(folder / "enrichments")
        kafka = Kafka(libs, folder)
        stack.callback(kafka.kill)
        kafka.start()

        for size in _EVENTS_A_POST[sizes]:
            requests = [raw_request("POST", PATH, p.headers, p.body) for p in _posts(size, 300)]
            (ours, peak), (theirs, _) = (_collect(folder, one, requests) for one in (kafka, None))
            measured = f"{size * ours:,.0f} events a CPU-second"
            ratios = (speed(ours / theirs, "standard output"),)
            yield Row("`piste collect` on Kafka", f"POSTs of {size}", measured, ratios, peak)

        posts = Traffic(seed=4).posts(10)
        records = [[*map(record, _holding(posts, count))] for count in _EVENTS[sizes]]
        piped, lines = zip(*_enrich_piped(folder, records), strict=True)
        yield from _rows("enrich", _enrich(folder, kafka, records), piped, "pipes", 0.8)
        ours, embedded = (_load(folder, broker, lines) for broker in (kafka, None))
        yield from _rows("load", ours, embedded, "the embedded streams")


def _rows(
    command: str,
    ours: Sequence[_Spent],
    theirs: Sequence[_Spent],
    other: str,
    target: float | None = None,
) -> Iterator[Row]:
    for events, (seconds, peak), (baseline, _) in zip(_EVENTS, ours, theirs, strict=False):
        measured = f"{events / seconds:,.0f} events a CPU-second"
        if events == _EVENTS[0]:
            measured = f"{seconds:.2f} CPU-seconds, with start-up"
        ratios = (speed(baseline / seconds, other, target),)
        yield Row(f"`piste {command}` on Kafka", f"{events:,} events", measured, ratios, peak)


def _posts(size: int, count: int) -> Iterator[Post]:
    """Each with exactly `size` events."""
    for post in islice(singles := Traffic(seed=4).posts(1), count):
        more = (other.events[0] for other in islice(singles, size - 1))
        yield replace(post, events=[*post.events, *more])


def _holding(posts: Iterator[Post], events: int) -> Iterator[Post]:
    while events:
        post = next(posts)
        yield (post := replace(post, events=post.events[:events]))
        events -= len(post.events)


def _write_enrichments(folder: Path) -> None:
    folder.mkdir()
    for name in DEFAULTS:
        file = {"schema": _ENRICHMENT_SCHEMA.format(name), "data": {"enabled": True}}
        (folder / f"{name}.json").write_text(json.dumps(file))


@contextmanager
def _stage(folder: Path, command: str, config: object, **streams: Any) -> Iterator[Popen[bytes]]:
    options = ["--config", pybase64.b64encode_as_string(json.dumps(config).encode())]
    options += ["--offline", "--schemas", "."] * (command != "collect")
    options += ["--enrichments", "enrichments"] * (command == "enrich")
    with Popen([*PISTE, command, *options], cwd=folder, stderr=DEVNULL, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def _spent(stage: Popen[bytes], feed: Callable[[T], object], inputs: Sequence[T]) -> list[_Spent]:
    """On each input in turn. The first pays for start-up."""
    spent, before = [], 0.0
    for one in inputs:
        with Peak(stage.pid) as peak:
            feed(one)
        spent.append(_Spent((now := cpu_seconds(stage.pid)) - before, peak.megabytes))
        before = now
    return spent


def _enrich_piped(folder: Path, inputs: Sequence[Records]) -> Iterator[tuple[_Spent, Records]]:
    """With the events that came of each input."""
    output, ends = folder / "events.tsv", [0]
    config = {"source": "stdin", "sink": "stdouterr"}
    with (
        output.open("wb") as tsv,
        _stage(folder, "enrich", config, stdin=PIPE, stdout=tsv) as stage,
    ):

        def feed(records: Records) -> None:
            stage.stdin.writelines(pybase64.b64encode(one) + b"\n" for one in records)
            stage.stdin.flush()
            while (size := output.stat().st_size) == ends[-1] or not _is_idle(stage):
                time.sleep(0.1)
            ends.append(max(size, output.stat().st_size))

        spent = _spent(stage, feed, inputs)
    text = output.read_bytes()
    return zip(spent, (text[start:end].splitlines() for start, end in pairwise(ends)), strict=True)


def _is_idle(stage: Popen[bytes]) -> bool:
    before = cpu_seconds(stage.pid)
    time.sleep(0.5)
    return cpu_seconds(stage.pid) - before < 0.015


def _consume(
    folder: Path, stage: Popen[bytes], block: Any, group: str, inputs: Sequence[Records]
) -> list[_Spent]:
    with closing(open_stream(block, folder / "piste-data")) as stream:

        def feed(records: Records) -> None:
            stream.append(records)
            while retrying(lambda: stream.lag(group)).records != 0:
                time.sleep(0.3)

        return _spent(stage, feed, inputs)


def _enrich(folder: Path, kafka: Kafka, inputs: Sequence[Records]) -> list[_Spent]:
    raw, good, bad = (kafka.stream(4) for _ in range(3))
    with _stage(folder, "enrich", {"input": raw, "output": {"good": good, "bad": bad}}) as stage:
        return _consume(folder, stage, raw, "enrich", inputs)


def _load(folder: Path, kafka: Kafka | None, inputs: Sequence[Records]) -> list[_Spent]:
    enriched, bad = (
        kafka.stream(4) if kafka else {"type": "embedded", "name": name}
        for name in ("enriched", "bad")
    )
    own = write_registry(folder / enriched["type"])
    with _stage(own, "load", {"input": {"enriched": enriched, "bad": bad}}) as stage:
        return _consume(own, stage, enriched, "loader", inputs)


def _collect(folder: Path, kafka: Kafka | None, requests: list[bytes]) -> tuple[float, float]:
    """Requests a CPU-second, and peak memory."""
    good, bad = (kafka.stream(4) if kafka else {"type": "stdout"} for _ in range(2))
    (port,) = free_ports(1)
    config, url = {"port": port, "streams": {"good": good, "bad": bad}}, f"http://127.0.0.1:{port}"
    with _stage(folder, "collect", config, stdout=DEVNULL) as stage, Peak(stage.pid) as peak:
        wait_until(lambda: status(f"{url}/i") == 200)
        before = cpu_seconds(stage.pid)
        rate = requests_per_second(url, requests, _COLLECTING_SECONDS, folder)
        spent = cpu_seconds(stage.pid) - before
    return rate * _COLLECTING_SECONDS / spent, peak.megabytes
