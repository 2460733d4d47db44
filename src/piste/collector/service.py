"""Puts the collector together, and runs it until it is told to stop."""

import asyncio
import socket
from threading import Event

from piste.collector import https
from piste.collector.answers import Templates
from piste.collector.mending import MendingServer
from piste.collector.routes import HEALTH_PATHS, Collector, Handler
from piste.collector.settings import CollectorSettings
from piste.collector.sink import Sink
from piste.collector.statsd import Statsd
from piste.serving.server import serve
from piste.serving.sockets import SecureListener
from piste.streams import Stream


async def run(
    settings: CollectorSettings,
    listener: socket.socket,
    raw: Stream,
    bad: Stream,
    stop: Event,
    secure: SecureListener | None = None,
    broker: str = "embedded",
) -> None:
    sinks = Sink(raw), Sink(bad)
    templates = Templates(settings)
    handler: Handler = Collector(settings, templates, broker, *sinks).handle
    if secure and settings.ssl.redirect:
        handler = https.redirecting(handler, templates, secure.socket.getsockname()[1])
    statsd = Statsd(handler, settings.monitoring.metrics.statsd)
    counting = settings.monitoring.metrics.statsd.enabled

    server = asyncio.create_task(
        serve(
            statsd.handle if counting else handler,
            listener,
            stop,
            settings,
            health_paths=HEALTH_PATHS,
            idle_timeout=settings.networking.idle_timeout,
            max_url_bytes=settings.networking.max_request_line_length,
            max_header_bytes=settings.networking.max_headers_length,
            secure=secure,
            server_type=MendingServer,
        )
    )
    if counting:
        await statsd.report_until(server)
    await server
    for sink in sinks:
        sink.close()
