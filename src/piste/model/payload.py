"""One request as the collector saw it, in Snowplow's Thrift CollectorPayload format."""

from struct import Struct

import msgspec
from thrift.protocol import fastbinary
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

SCHEMA = "iglu:com.snowplowanalytics.snowplow/CollectorPayload/thrift/1-0-0"

REQUEST_ID_HEADER = "Piste-Request-Id"
"""Recorded with each request, so that two alike in the same millisecond stay two."""


class Payload(msgspec.Struct, gc=False):
    ip_address: str | None = None
    timestamp: int | None = None
    encoding: str | None = None
    collector: str | None = None
    user_agent: str | None = None
    referer_uri: str | None = None
    path: str | None = None
    querystring: str | None = None
    body: bytes | None = None
    headers: list[str] | None = None
    content_type: str | None = None
    hostname: str | None = None
    network_user_id: str | None = None
    schema: str | None = None


_BODY = (340, TType.STRING, "body", "BINARY", None)
_FIELDS = (
    (100, TType.STRING, "ip_address", "UTF8", None),
    (200, TType.I64, "timestamp", None, None),
    (210, TType.STRING, "encoding", "UTF8", None),
    (220, TType.STRING, "collector", "UTF8", None),
    (300, TType.STRING, "user_agent", "UTF8", None),
    (310, TType.STRING, "referer_uri", "UTF8", None),
    (320, TType.STRING, "path", "UTF8", None),
    (330, TType.STRING, "querystring", "UTF8", None),
    _BODY,
    (350, TType.LIST, "headers", (TType.STRING, "UTF8", False), None),
    (360, TType.STRING, "content_type", "UTF8", None),
    (400, TType.STRING, "hostname", "UTF8", None),
    (410, TType.STRING, "network_user_id", "UTF8", None),
    (31337, TType.STRING, "schema", "UTF8", None),
)
# Thrift's encoder walks its whole table, while its decoder looks fields up by id.
_BEFORE_BODY = [Payload, _FIELDS[: _FIELDS.index(_BODY)]]
_AFTER_BODY = [Payload, _FIELDS[_FIELDS.index(_BODY) + 1 :]]
_DECODING = [Payload, tuple(map({field[0]: field for field in _FIELDS}.get, range(31338)))]
_field_head = Struct(">bhi").pack


def encode(payload: Payload) -> bytes:
    """Raises `UnicodeEncodeError` for text with lone surrogates."""
    before: bytes = fastbinary.encode_binary(payload, _BEFORE_BODY)[:-1]  # Less its end mark.
    after: bytes = fastbinary.encode_binary(payload, _AFTER_BODY)
    if (body := payload.body) is None:
        return before + after
    # The library copies a byte at a time, which would be a third of a large POST's cost.
    return b"".join((before, _field_head(TType.STRING, _BODY[0], len(body)), body, after))


def decode(record: bytes) -> Payload:
    """Raises `ValueError` unless the record is a CollectorPayload."""
    payload = Payload()
    # The limits stop a damaged length from reserving gigabytes.
    protocol = TBinaryProtocol(
        TMemoryBuffer(record), string_length_limit=len(record), container_length_limit=len(record)
    )
    try:
        fastbinary.decode_binary(payload, protocol, _DECODING)
    except Exception as error:  # The decoder raises half a dozen unrelated types.
        raise ValueError(f"not a Thrift struct ({type(error).__name__})") from error
    if payload.schema != SCHEMA:
        raise ValueError(f"the record's schema is not {SCHEMA}")
    return payload
