"""The collector's routes."""

import socket
from base64 import b64decode
from threading import Event

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from piste import serving
from piste.collector import identity, recording
from piste.collector.body import (
    MAX_BODY_BYTES,
    MAX_HELD_BYTES,
    Bodies,
    OverloadedError,
    TooLargeError,
    arrived,
)
from piste.collector.settings import CollectorSettings
from piste.collector.sink import Sink
from piste.model.bad_row import size_violation
from piste.streams import Stream

_PIXEL = b64decode("R0lGODlhAQABAPAAAP///wAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==")
_PIXEL_PATHS = ("/i", "/ice.png")

_ORIGIN = hdrs.ACCESS_CONTROL_ALLOW_ORIGIN
_CORS: dict[str, str] = {
    hdrs.ACCESS_CONTROL_ALLOW_CREDENTIALS: "true",
    hdrs.CONTENT_TYPE: "text/plain",
}
_PIXEL_HEADERS = _CORS | {
    hdrs.CONTENT_TYPE: "image/gif",
    hdrs.CACHE_CONTROL: "no-cache, no-store, must-revalidate",
}
# What a waiting request holds besides its record.
_REQUEST_OVERHEAD_BYTES = 4096


class Collector:
    def __init__(self, settings: CollectorSettings, good: Sink, bad: Sink) -> None:
        self._good, self._bad = good, bad
        self._network_ids = identity.NetworkIds(settings.cookie)
        self._bodies = Bodies()
        self._recorder = recording.Recorder(self._network_ids)
        self._preflight = {
            "Access-Control-Allow-Headers": "Content-Type, SP-Anonymous",
            "Access-Control-Max-Age": str(
                int(settings.cors.access_control_max_age.total_seconds())
            ),
        }

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # Not the parsed URL: a sloppy client's `#` or `%` is part of its query.
        path, question_mark, query = request.raw_path.partition("?")
        if not path.startswith("/"):  # The absolute form, as sent to a proxy.
            path = request.rel_url.raw_path
        method = request.method
        posted = method == "POST"
        if not (posted or method in ("GET", "HEAD")) or not _is_tracking(path, posted):
            return self._other_route(request, path)

        body = None
        if posted:
            try:
                body = arrived(request) or await self._bodies.read(request)
            except TooLargeError as error:
                return await self._refuse(request, error)
            except OverloadedError:
                return _unavailable(request)
            except TimeoutError:
                return _plain(request, 408, "the body took too long")
            except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
                return _plain(request, 400, "the body is cut off or wrongly encoded")

        payload = self._recorder.payload(request, path, query if question_mark else None, body)
        record = recording.encode(payload)
        weight = len(record) + _REQUEST_OVERHEAD_BYTES
        if self._bodies.held + weight > MAX_HELD_BYTES:
            return _unavailable(request)
        self._bodies.held += weight
        try:
            if not await self._good.store(record):
                return _unavailable(request)
        finally:
            self._bodies.held -= weight

        origin = _origin(request)
        headers = (_CORS if posted else _PIXEL_HEADERS) | {_ORIGIN: origin}
        assert payload.network_user_id
        assert payload.timestamp
        if recording.ANONYMOUS not in request.headers and (
            cookie := self._network_ids.cookie(
                payload.network_user_id, origin, payload.timestamp // 1000
            )
        ):
            headers[hdrs.SET_COOKIE] = cookie
        return web.Response(body=b"ok" if posted else _PIXEL, headers=headers)

    async def _refuse(self, request: web.BaseRequest, error: TooLargeError) -> web.Response:
        reason = f"the body is over {MAX_BODY_BYTES} bytes; send smaller batches"
        excerpt = error.start.decode(errors="replace")
        row = size_violation("collector", MAX_BODY_BYTES, error.size, reason, excerpt)
        # Trackers would resend a 413 for ever, and block the events behind it.
        return _plain(request, 422, reason) if await self._bad.store(row) else _unavailable(request)

    def _other_route(self, request: web.BaseRequest, path: str) -> web.Response:
        if request.method == "OPTIONS":
            return web.Response(headers=_CORS | self._preflight | {_ORIGIN: _origin(request)})
        if request.method in ("GET", "HEAD"):
            if path == "/sink-health" and not self._good.healthy:
                return _unavailable(request)
            if path in ("/health", "/sink-health"):
                return _plain(request, 200, "OK")
            if path == "/robots.txt":
                return _plain(request, 200, "User-agent: *\nDisallow: /")
        return _plain(
            request, 404, "redirects disabled" if path.startswith("/r/") else "404 not found"
        )


async def run(
    settings: CollectorSettings, listener: socket.socket, raw: Stream, bad: Stream, stop: Event
) -> None:
    sinks = Sink(raw), Sink(bad)
    await serving.serve(Collector(settings, *sinks).handle, listener, stop, settings)
    for sink in sinks:
        sink.close()


def _is_tracking(path: str, posted: bool) -> bool:
    if path in _PIXEL_PATHS:
        return not posted
    segments = path.removesuffix("/").split("/")
    return len(segments) == 3 and segments[1] not in ("", "r") and segments[2] != ""


def _origin(request: web.BaseRequest) -> str:
    origin = request.headers.get(hdrs.ORIGIN, "*")
    return origin if origin.isascii() else "*"


def _plain(request: web.BaseRequest, status: int, text: str) -> web.Response:
    """With CORS headers, or a browser's tracker would not get to see the status."""
    return web.Response(
        status=status, body=text.encode(), headers=_CORS | {_ORIGIN: _origin(request)}
    )


def _unavailable(request: web.BaseRequest) -> web.Response:
    return _plain(request, 503, "Service Unavailable")
