"""Runs an HTTP server until it is told to stop, then lets open requests finish."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from threading import Event

from aiohttp import web
from aiohttp.http import HttpProcessingError

from piste.errors import PisteError

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

MAX_URL_BYTES = 32_768
MAX_HEADER_BYTES = 16_384
MAX_HEADERS = 128

_BACKLOG = 2048
_IDLE_SECONDS = 610.0  # Outlasts load balancers, so that they never reuse a closed connection.
_DEADLINE_SECONDS = 10.0

log = logging.getLogger(__name__)
# A client's malformed request gets its 400. It is no news to the operator.
log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


def listen(host: str, port: int, option: str) -> socket.socket:
    """Open a listening socket. `option` is how the user would choose another port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0].lower()
        raise PisteError(
            f"Cannot listen on {host}:{port}: {reason}. Free it, or choose another {option}."
        ) from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def serve(handler: Handler, listener: socket.socket, stop: Event) -> None:
    server = web.Server(
        handler,
        logger=log,
        access_log=None,
        keepalive_timeout=_IDLE_SECONDS,
        max_line_size=MAX_URL_BYTES,
        max_field_size=MAX_HEADER_BYTES,
        max_headers=MAX_HEADERS,
    )
    runner = web.ServerRunner(server, shutdown_timeout=_DEADLINE_SECONDS)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=_BACKLOG).start()
    await asyncio.to_thread(stop.wait)
    await runner.cleanup()
