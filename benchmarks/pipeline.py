"""`piste up` as a whole: idle, at a steady rate, flooded, and working off a backlog."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory
from typing import NamedTuple

import piste
from benchmarks import clients, workloads
from benchmarks.enrich import every_enrichment, located, write_every_enrichment
from benchmarks.harness import Peak, cpu_seconds, raw_request, server
from benchmarks.table import Row, limit, speed
from piste.demo.traffic import PATH, Post
from piste.lake.location import Lake
from piste.runtime.options import Options, UpSettings

_EVENTS = 100_000
_STEADY_EVENTS_A_SECOND, _STEADY_SECONDS = 2000, 15
_IDLE_SECONDS = 10


class _Running(NamedTuple):
    pid: int
    url: str
    data: Path

    def wait_for(self, events: int) -> None:
        """By the tables' counters, since a query would take a core from the pipeline."""
        tables = [Lake.of(self.data).table(name) for name in ("events", "failures")]
        while sum(table.counter("written") for table in tables) < events:
            time.sleep(0.1)
            for table in tables:
                table.refresh()

    def count(self) -> int:
        query = "SELECT (SELECT count(*) FROM events) + (SELECT count(*) FROM failures)"
        return int(piste.connect(self.data).sql(query).fetchall()[0][0])


def run(quick: bool) -> Iterator[Row]:
    posts = list(workloads.requests(workloads.USUAL, _EVENTS, seed=4))
    with _up() as pipeline:
        yield _one_event(pipeline)
        yield _idle(pipeline)
    yield _steady(posts)
    for rounds in (1,) if quick else (1, 10):
        yield _flood(posts, rounds)
    yield _backlog(posts)


@contextmanager
def _up(*options: object) -> Iterator[_Running]:
    with TemporaryDirectory() as name:
        folder = workloads.write_schemas(Path(name))
        data = folder / "data"
        # A short retention, so that the streams are trimmed as they would be in a long run.
        (folder / "piste.conf").write_text("streams.retention = 10 seconds")
        usual = ("--port", 0, "--admin-port", 0, "--offline", "--config", folder / "piste.conf")
        with server("piste", "up", "--data", data, "--schemas", folder, *usual, *options) as up:
            yield _Running(up[0].pid, up[1], data)


def _one_event(pipeline: _Running) -> Row:
    slowest = 0.0
    for before in range(10):
        clients.send(pipeline.url, [raw_request("GET", "/i?e=pv", {})])
        start = time.monotonic()
        while pipeline.count() == before:
            time.sleep(0.05)
        slowest = max(slowest, time.monotonic() - start)
    measured = f"Queryable {slowest:.1f} s after the 200, at worst"
    return Row("`piste up`", "One event, ten times", measured, (limit(slowest, 3, "s"),))


def _idle(pipeline: _Running) -> Row:
    with Peak(pipeline.pid) as peak:
        time.sleep(2)
    before = cpu_seconds(pipeline.pid)
    time.sleep(_IDLE_SECONDS)
    share = (cpu_seconds(pipeline.pid) - before) / _IDLE_SECONDS
    return Row("`piste up`", "Idle", f"{share:.1%} of a core", (), peak.megabytes)


def _steady(posts: list[Post]) -> Row:
    rate = _STEADY_EVENTS_A_SECOND * len(posts) / _EVENTS
    posts = posts[: int(rate * _STEADY_SECONDS)]
    requests, events = _requests(posts), _events(posts)
    with _up() as pipeline, Peak(pipeline.pid) as peak:
        waits = clients.send(pipeline.url, requests, rate)
        sent_at = time.monotonic()
        pipeline.wait_for(events)
        late = time.monotonic() - sent_at
    measured = f"{_acknowledged(waits)}; the last is committed {late:.1f} s later"
    given = f"{_STEADY_EVENTS_A_SECOND:,} events/s"
    return Row("`piste up`", given, measured, (limit(late, 3, "s"),), peak.megabytes)


def _flood(posts: list[Post], rounds: int) -> Row:
    requests, events = _requests(posts), rounds * _events(posts)
    new_ids = (
        re.sub(rb'"eid":"..', b'"eid":"%02x' % number, request)
        for number in range(rounds)
        for request in requests
    )
    with _up() as pipeline, Peak(pipeline.pid) as peak:
        start, before = time.monotonic(), cpu_seconds(pipeline.pid)
        waits = clients.send(pipeline.url, new_ids)
        pipeline.wait_for(events)
        seconds, cpu = time.monotonic() - start, cpu_seconds(pipeline.pid) - before
        assert pipeline.count() == events
    measured = (
        f"{events / seconds:,.0f} events/s into Delta, {events / cpu:,.0f} a CPU-second; "
        + _acknowledged(waits)
    )
    given = f"A flood of {rounds * _EVENTS:,} events"
    return Row("`piste up`", given, measured, (limit(peak.megabytes, 1000, "MB"),), peak.megabytes)


def _backlog(posts: list[Post]) -> Row:
    """With slow enrichments, or enrich and the loader would fill two cores without any worker."""
    records, events, seconds = [workloads.record(located(it)) for it in posts], _events(posts), []
    for workers in (1, 2):
        with TemporaryDirectory() as name:
            enrichments = write_every_enrichment(Path(name, "enrich"))
            options = ("--workers", workers, "--enrichments", enrichments)
            with _up(*options) as pipeline, Peak(pipeline.pid) as peak:
                # Only now, or enrich would have a head start while the other stages come up.
                with closing(Options(pipeline.data, UpSettings()).open_stream("raw")) as raw:
                    raw.append(records)
                start = time.monotonic()
                pipeline.wait_for(events)
                seconds.append(time.monotonic() - start)
    given = f"A backlog of {_EVENTS:,}, {every_enrichment()}"
    ratio = speed(seconds[0] / seconds[1], "one worker")
    measured = f"{events / seconds[1]:,.0f} events/s"
    return Row("`piste up --workers 2`", given, measured, (ratio,), peak.megabytes)


def _requests(posts: list[Post]) -> list[bytes]:
    return [raw_request("POST", PATH, post.headers, post.body) for post in posts]


def _events(posts: list[Post]) -> int:
    return sum(len(post.events) for post in posts)


def _acknowledged(waits: list[float]) -> str:
    return f"99% acknowledged in {1000 * quantiles(waits, n=100)[-1]:.0f} ms"
