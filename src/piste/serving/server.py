"""Runs an HTTP server, and stops it without failing a request that could have succeeded."""

import asyncio
import logging
import resource
import socket
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import timedelta
from threading import Event
from typing import Any

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from piste.serving.settings import (
    IDLE_TIMEOUT,
    MAX_HEADER_BYTES,
    MAX_HEADERS,
    MAX_URL_BYTES,
    ShutdownSettings,
)
from piste.serving.sockets import BACKLOG, SecureListener

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_LAST_WRITE_SECONDS = 1.0

log = logging.getLogger(__name__)
# A client's malformed request gets its 400. It is no news to the operator.
_MALFORMED = (HttpProcessingError, web.RequestPayloadError)
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _MALFORMED)))


_DEFAULT_SHUTDOWN = ShutdownSettings()


async def invite_body(request: web.BaseRequest) -> None:
    """Call before waiting for a body, which some clients hold back until they are asked."""
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # Or aiohttp takes this for the start of the answer.


async def serve(
    handler: Handler,
    listener: socket.socket,
    stop: Event,
    shutdown: ShutdownSettings = _DEFAULT_SHUTDOWN,
    *,
    health_paths: Collection[str] = ("/health",),
    idle_timeout: timedelta = IDLE_TIMEOUT,
    max_url_bytes: int = MAX_URL_BYTES,
    max_header_bytes: int = MAX_HEADER_BYTES,
    secure: SecureListener | None = None,
    server_type: type[web.Server] = web.Server,
) -> None:
    """Returns once no request is open, so that the caller can close what the handler uses."""
    # Each connection is an open file, and idle ones soon use up the usual soft limit of 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # The kernel may allow less than the hard limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    requests = _OpenRequests(handler)
    server = server_type(
        requests.handle,
        logger=log,
        access_log=None,
        keepalive_timeout=idle_timeout.total_seconds(),
        max_line_size=max_url_bytes,
        max_field_size=max_header_bytes,
        max_headers=MAX_HEADERS,
    )
    runner = web.ServerRunner(server, shutdown_timeout=_LAST_WRITE_SECONDS)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=BACKLOG).start()
    if secure:
        await web.SockSite(
            runner, secure.socket, ssl_context=secure.context, backlog=BACKLOG
        ).start()
    await asyncio.to_thread(stop.wait)

    if shutdown.pre_termination_unhealthy:
        requests.unhealthy_paths = health_paths
    await asyncio.sleep(shutdown.pre_termination_period.total_seconds())
    for site in runner.sites:
        await site.stop()
    # Not left to aiohttp, which stops reading bodies and drops late requests without an answer.
    await requests.finish(shutdown.termination_deadline.total_seconds())
    await runner.cleanup()


class _OpenRequests:
    def __init__(self, handler: Handler) -> None:
        self.unhealthy_paths: Collection[str] = ()
        self._handler = handler
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closing = False
        self._out_of_time = False

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if self.unhealthy_paths and request.path in self.unhealthy_paths:
            return _unavailable()
        task = asyncio.current_task(self._loop)
        assert task
        self._tasks.add(task)
        try:
            response = await self._handler(request)
        except asyncio.CancelledError:
            if not self._out_of_time:
                raise
            task.uncancel()
            response = _unavailable()
        finally:
            self._tasks.discard(task)
        if hdrs.CONTENT_ENCODING in request.headers and not request.content.is_eof():
            # Or aiohttp would unpack all the rest, while no other request is served.
            request.protocol.close()
            response.force_close()
        if self._closing:
            response.force_close()
        return response

    async def finish(self, seconds: float) -> None:
        """Wait for open requests, and make those that outlast the wait answer 503."""
        self._closing = True
        deadline = self._loop.time() + seconds
        while self._tasks and (remaining := deadline - self._loop.time()) > 0:
            await asyncio.wait(self._tasks, timeout=remaining)
        self._out_of_time = True
        for task in self._tasks:
            task.cancel()


def _unavailable() -> web.Response:
    return web.Response(status=503, text="Service Unavailable")
