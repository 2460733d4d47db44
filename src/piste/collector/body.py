"""Reads request bodies within a limit on each, and on the memory that all of them hold."""

import asyncio

from aiohttp import web

from piste import serving

MAX_BODY_BYTES = 8 << 20
MAX_HELD_BYTES = 64 << 20
READ_SECONDS = 20.0


class OverloadedError(Exception):
    pass


class TooLargeError(Exception):
    def __init__(self, size: int, start: bytes) -> None:
        self.size, self.start = size, start


def arrived(request: web.BaseRequest) -> bytes:
    """The body if it came whole with the headers, as most do, or else nothing."""
    content = request.content
    whole = content.is_eof() and content.total_bytes <= MAX_BODY_BYTES
    return content.read_nowait() if whole else b""


class Bodies:
    def __init__(self) -> None:
        self.held = 0
        """Bytes of requests that are being read or wait to be stored."""

    async def read(self, request: web.BaseRequest) -> bytes:
        """Raises `TooLargeError`, `OverloadedError` or `TimeoutError`."""
        await serving.invite_body(request)

        chunks, size = [], 0
        try:
            async with asyncio.timeout(READ_SECONDS):
                while size <= MAX_BODY_BYTES and (chunk := await request.content.readany()):
                    chunks.append(chunk)
                    size += len(chunk)
                    self.held += len(chunk)
                    if self.held > MAX_HELD_BYTES:
                        raise OverloadedError
        finally:
            self.held -= size
        if size > MAX_BODY_BYTES:
            raise TooLargeError(max(size, request.content_length or 0), b"".join(chunks)[: 1 << 16])
        return b"".join(chunks)
