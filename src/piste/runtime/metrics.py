"""Prometheus metrics: one page for all of `piste up`.

Each stage's process keeps its metrics in a file, and the page joins the files.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Thread

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    REGISTRY,
    Metric,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from piste.errors import PisteError
from piste.runtime.options import READERS, STREAMS, Options
from piste.runtime.stages import Run
from piste.streams import Lag
from piste.streams.room import Room

CONTENT_TYPE = CONTENT_TYPE_LATEST

_STAGES = ("collector", "enrich", "loader")
_PUBLISH_EVERY_SECONDS = 2.0
_STALE_SECONDS = 15.0

disable_created_metrics()  # type: ignore[no-untyped-call]


def published(stage: str, data: Path, set_up: Callable[[], Run]) -> Run:
    """`set_up`, for a stage whose metrics are to be on the pipeline's page."""

    def publish(file: Path) -> None:
        while True:
            with suppress(OSError):  # A full disk. The page then says that the stage is silent.
                file.parent.mkdir(parents=True, exist_ok=True)
                file.with_suffix(".draft").write_bytes(generate_latest())
                file.with_suffix(".draft").replace(file)
            time.sleep(_PUBLISH_EVERY_SECONDS)

    run = set_up()
    if stage in _STAGES:
        Thread(target=publish, args=(_file(data, stage),), daemon=True).start()
    return run


class PipelineMetrics(Collector):
    def __init__(self, options: Options) -> None:
        self._data = options.data
        self._streams = {name: options.open_embedded(name) for name in STREAMS}

    def page(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("piste_up", "Whether a stage has lately reported.", labels=["stage"])
        stages: dict[str, Iterable[Metric]] = {"admin": REGISTRY.collect()}
        for stage in _STAGES:
            with suppress(OSError, ValueError), _file(self._data, stage).open() as file:
                if time.time() - os.fstat(file.fileno()).st_mtime < _STALE_SECONDS:
                    stages[stage] = list(text_string_to_metric_families(file.read()))
            up.add_metric([stage], stage in stages)
        yield up
        yield from by_stage(stages)
        yield from disk_metrics(self._streams["raw"].room)

        records = CounterMetricFamily(
            "piste_stream_records", "Records ever appended to a stream.", labels=["stream"]
        )
        lags = {}
        for name, stream in self._streams.items():
            with suppress(PisteError):
                records.add_metric([name], stream.appended())
                lags[name] = stream.lag(READERS[name])
        yield records
        yield from lag_metrics(lags)


def _file(data: Path, stage: str) -> Path:
    return data / "scratch" / "metrics" / f"{stage}.prom"


def by_stage(stages: Mapping[str, Iterable[Metric]]) -> Iterable[Metric]:
    joined: dict[str, Metric] = {}
    for stage, families in stages.items():
        for family in families:
            empty = Metric(family.name, family.documentation, family.type)
            joined.setdefault(family.name, empty).samples += (
                sample._replace(labels=sample.labels | {"stage": stage})
                for sample in family.samples
            )
    return joined.values()


def lag_metrics(lags: Mapping[str, Lag]) -> Iterator[Metric]:
    labels = ["stream", "stage"]
    records = GaugeMetricFamily(
        "piste_stream_lag", "Records that a stage has yet to finish.", labels=labels
    )
    seconds = GaugeMetricFamily(
        "piste_stream_lag_seconds", "The age of the oldest of them.", labels=labels
    )
    for role, lag in lags.items():
        for family, value in zip((records, seconds), lag, strict=True):
            if value is not None:
                family.add_metric([role, READERS[role]], value)
    yield from (records, seconds)


def disk_metrics(room: Room) -> Iterator[Metric]:
    yield GaugeMetricFamily("piste_disk_free_bytes", "Free space for streams.", room.free())
    yield GaugeMetricFamily(
        "piste_disk_reserve_bytes", "With less free space, the collector answers 503.", room.reserve
    )
