"""The admin port: health, and how far each stage has got."""

from collections.abc import Iterator, Mapping

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from piste.streams.embedded import EmbeddedStream


class Admin(Collector):
    def __init__(self, streams: Mapping[str, EmbeddedStream]) -> None:
        self._streams = streams
        self._metrics = CollectorRegistry()
        self._metrics.register(self)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/health":
            return web.Response(text="OK")
        if request.path == "/metrics":
            body = generate_latest(self._metrics)
            return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})
        return web.Response(status=404, text="Not found. This port serves /health and /metrics.")

    def collect(self) -> Iterator[Metric]:
        records = CounterMetricFamily(
            "piste_stream_records", "Records ever appended to a stream.", labels=["stream"]
        )
        lag = GaugeMetricFamily(
            "piste_stream_lag",
            "Records that a stage has yet to finish.",
            labels=["stream", "stage"],
        )
        for name, stream in self._streams.items():
            records.add_metric([name], stream.appended())
            for stage, behind in stream.lag().items():
                lag.add_metric([name, stage], behind)
        yield records
        yield lag
