"""Health and metrics on a port of its own, for a stage that runs alone."""

import logging
import socket
import time
from collections.abc import Iterator, Mapping
from threading import Thread

import uvloop
from aiohttp import web
from prometheus_client import (
    REGISTRY,
    Metric,
    generate_latest,
)
from prometheus_client.registry import Collector

from piste.errors import PisteError
from piste.runtime.metrics import CONTENT_TYPE, by_stage, disk_metrics, lag_metrics
from piste.runtime.options import READERS
from piste.serving import server
from piste.serving.sockets import url_of
from piste.streams import Lag, Stream
from piste.streams.room import Room

log = logging.getLogger(__name__)

_LAG_EVERY_SECONDS = 10.0


class StageMetrics(Collector):
    def __init__(self, stage: str) -> None:
        self.room: Room | None = None
        """Set if the stage has an embedded stream."""
        self._stage = stage
        self._lags: dict[str, Lag] = {}

    def serve(self, listener: socket.socket, inputs: Mapping[str, Stream]) -> None:
        """Answer until the process ends. `inputs` are handles that nothing else uses."""
        Thread(target=self._follow, args=(inputs,), daemon=True).start()
        Thread(target=self._answer, args=(listener,), daemon=True).start()
        log.info("Health and metrics are at %s", url_of(listener))

    def collect(self) -> Iterator[Metric]:
        yield from by_stage({self._stage: REGISTRY.collect()})
        yield from lag_metrics(self._lags.copy())
        if self.room:
            yield from disk_metrics(self.room)

    def _follow(self, inputs: Mapping[str, Stream]) -> None:
        """Apart from scrapes, which a broker that is down would hold up."""
        while inputs:
            for role, stream in inputs.items():
                try:
                    self._lags[role] = stream.lag(READERS[role])
                except PisteError:
                    self._lags.pop(role, None)
            time.sleep(_LAG_EVERY_SECONDS)

    def _answer(self, listener: socket.socket) -> None:
        async def handle(request: web.BaseRequest) -> web.Response:
            if request.path == "/metrics":
                headers = {"Content-Type": CONTENT_TYPE}
                return web.Response(body=generate_latest(self), headers=headers)
            if request.path != "/health":
                return web.Response(status=404, text="This port serves /health and /metrics.")
            if REGISTRY.get_sample_value("piste_outages"):
                return web.Response(status=503, text="Waiting out an outage. See the log.")
            return web.Response(text="OK")

        async def start() -> None:
            runner = web.ServerRunner(web.Server(handle, logger=server.log, access_log=None))
            await runner.setup()
            await web.SockSite(runner, listener).start()

        loop = uvloop.new_event_loop()
        loop.run_until_complete(start())
        loop.run_forever()
