"""Reads request bodies within a limit on each, and on the memory that all of them hold."""

import asyncio

from aiohttp import web

from piste.collector.server_settings import NetworkingSettings
from piste.serving.server import invite_body

MAX_HELD_BYTES = 64 << 20


class OverloadedError(Exception):
    pass


class TooLargeError(Exception):
    def __init__(self, limit: int, size: int, start: bytes) -> None:
        super().__init__(f"the body is over {limit} bytes; send smaller batches")
        self.limit, self.size, self.start = limit, size, start


class Bodies:
    def __init__(self, settings: NetworkingSettings) -> None:
        self._max_bytes = settings.drop_payload_size
        self._seconds = settings.body_read_timeout.total_seconds()
        self.held = 0
        """Bytes of requests that are being read or wait to be stored."""

    def arrived(self, request: web.BaseRequest) -> bytes:
        """The body if it came whole with the headers, as most do, or else nothing."""
        content = request.content
        whole = content.is_eof() and content.total_bytes <= self._max_bytes
        return content.read_nowait() if whole else b""

    async def read(self, request: web.BaseRequest) -> bytes:
        """Raises `TooLargeError`, `OverloadedError` or `TimeoutError`."""
        await invite_body(request)

        chunks, size = [], 0
        try:
            async with asyncio.timeout(self._seconds):
                while size <= self._max_bytes and (chunk := await request.content.readany()):
                    chunks.append(chunk)
                    size += len(chunk)
                    self.held += len(chunk)
                    if self.held > MAX_HELD_BYTES:
                        raise OverloadedError
        finally:
            self.held -= size
        if size > self._max_bytes:
            size = max(size, request.content_length or 0)
            raise TooLargeError(self._max_bytes, size, b"".join(chunks)[: 1 << 16])
        return b"".join(chunks)
