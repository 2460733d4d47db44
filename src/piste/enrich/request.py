"""A collector payload, with what all its events share worked out once."""

import re
from contextlib import suppress
from hashlib import sha256
from uuid import UUID

import msgspec

from piste.enrich.query import Pairs, parse_query
from piste.model import clock
from piste.model import payload as thrift
from piste.model.bad_row import Json, without_credentials
from piste.model.event import Event, clean

MAX_EVENTS = 20_000
MAX_REPEATED_BYTES = 64 << 20
"""Each event or bad row repeats its request's URL and headers, so a small request can grow huge."""

_PIXEL = ("com.snowplowanalytics.snowplow", "tp1")
_FORWARDED_FOR = re.compile(r'\nx-forwarded-for:[ \t]*"?([^,"\s]+)', re.IGNORECASE)
_FORWARDED = re.compile(r'\nforwarded:.*?\bfor="?([^,;"\s]+)', re.IGNORECASE)
_ADDRESS = re.compile(
    r"(\d+\.\d+\.\d+\.\d+)(?::\d+)?|\[([\da-fA-F:.]+)\](?::\d+)?|([\da-fA-F.]*:[\da-fA-F:.]+)"
)


class UnreadableError(Exception):
    def __init__(self, message: Json) -> None:
        self.message = message


class Request:
    def __init__(self, record: bytes, *, keeps_credentials: bool = False) -> None:
        """Raises `UnreadableError` with the message of a payload format violation."""
        try:
            self.payload = payload = thrift.decode(record)
        except ValueError as error:
            raise UnreadableError({"error": str(error)}) from error
        if payload.timestamp is None or not 0 <= payload.timestamp <= clock.LATEST:
            raise _bad_field("timestamp", str(payload.timestamp), "must be epoch milliseconds")
        self.timestamp: int = payload.timestamp
        self.vendor, self.version = _route(payload.path or "")
        self.query: Pairs = parse_query(payload.querystring) if payload.querystring else {}
        self.headers = payload.headers or []
        self.ip_address = _forwarded_address(self.headers) or payload.ip_address or ""
        self._record, self._keeps_credentials = record, keeps_credentials
        self._digest: bytes | None = None

    @property
    def max_events(self) -> int:
        repeated = len(self._record) - len(self.payload.body or b"")
        return min(MAX_EVENTS, MAX_REPEATED_BYTES // repeated)

    def headers_to_store(self) -> list[str]:
        return self.headers if self._keeps_credentials else without_credentials(self.headers)

    def parameters(self) -> dict[str, str]:
        """The query's parameters that have a value."""
        return {name: value for name, value in self.query.items() if value is not None}

    def new_event(self, template: Event) -> Event:
        """`template`, with the fields that the collector knows."""
        return msgspec.structs.replace(
            template,
            collector_tstamp=clock.to_text(self.timestamp),
            v_collector=clean(self.payload.collector or ""),
            user_ipaddress=clean(self.ip_address),
            network_userid=clean(self.payload.network_user_id or ""),
            useragent=clean(self.payload.user_agent or ""),
        )

    def event_id(self, position: int) -> str:
        """An id for an event that came without one: the same each time the record is read."""
        self._digest = self._digest or sha256(self._record).digest()
        return str(UUID(bytes=sha256(b"%b%d" % (self._digest, position)).digest()[:16], version=4))


def record_without_credentials(record: bytes) -> bytes:
    with suppress(ValueError):
        payload = thrift.decode(record)
        if payload.headers and (kept := without_credentials(payload.headers)) != payload.headers:
            return thrift.encode(msgspec.structs.replace(payload, headers=kept))
    return record


def _route(path: str) -> tuple[str, str]:
    if path == "/i" or path.startswith("/ice.png"):
        return _PIXEL
    match path.removeprefix("/").removesuffix("/").split("/"):
        case [vendor, version] if vendor and version:
            return vendor, version
    raise _bad_field("path", path, "must be /i or /vendor/version")


def _forwarded_address(headers: list[str]) -> str | None:
    lines = "\n" + "\n".join(headers)
    for header in (_FORWARDED_FOR, _FORWARDED):
        for candidate in header.findall(lines):
            if address := _ADDRESS.fullmatch(candidate):
                return address[1] or address[2] or address[3]
    return None


def _bad_field(field: str, value: str, expectation: str) -> UnreadableError:
    return UnreadableError({"payloadField": field, "value": value, "expectation": expectation})
