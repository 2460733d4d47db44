"""An HTTP request as the CollectorPayload that the raw stream carries."""

import os
from itertools import count
from typing import Any

import msgspec
from aiohttp import hdrs, web
from multidict import istr

from piste.collector import identity
from piste.model import clock
from piste.model import payload as thrift
from piste.model.payload import REQUEST_ID_HEADER, Payload
from piste.version import __version__

ANONYMOUS = istr("SP-Anonymous")

_NAME = f"piste-{__version__}-embedded"
_ESCAPED_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


class Recorder:
    def __init__(self, network_ids: identity.NetworkIds) -> None:
        self._network_ids = network_ids
        self._request_ids = map(f"{REQUEST_ID_HEADER}: {os.urandom(8).hex()}-%d".__mod__, count())

    def payload(
        self, request: web.BaseRequest, path: str, query: str | None, body: bytes | None
    ) -> Payload:
        headers = request.headers
        header = headers.get
        address = identity.client_address(headers, request.remote)
        if ANONYMOUS in headers:
            recorded = [next(self._request_ids), *identity.anonymous_headers(headers, address)]
            address, network_id = "unknown", identity.ANONYMOUS_ID
        else:
            recorded = [next(self._request_ids), *map(": ".join, headers.items())]
            network_id = self._network_ids.of(query or "", headers)
        content_type = None if body is None else header(hdrs.CONTENT_TYPE, "").lower() or None
        if content_type:
            recorded.append(content_type)
        host = header(hdrs.HOST, "")
        return Payload(
            address,
            clock.now(),
            "UTF-8",
            _NAME,
            header(hdrs.USER_AGENT),
            header(hdrs.REFERER),
            path,
            query,
            body,
            recorded,
            content_type,
            host if host.endswith("]") else host.partition(":")[0],
            network_id,
            thrift.SCHEMA,
        )


def encode(payload: Payload) -> bytes:
    try:
        return thrift.encode(payload)
    except UnicodeEncodeError:
        # Header bytes that are not UTF-8 are Latin-1, HTTP's old default.
        return thrift.encode(Payload(*map(_as_latin_1, msgspec.structs.astuple(payload))))


def _as_latin_1(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_as_latin_1, value)]
    return value.translate(_ESCAPED_BYTES) if isinstance(value, str) else value
