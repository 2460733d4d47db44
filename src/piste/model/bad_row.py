"""Snowplow's bad rows: what failed, why, and the payload to repair it from."""

import re
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import Any

from piste.model import clock, jsontext
from piste.model.event import FIELDS, UUID_PATTERN
from piste.version import __version__

Json = dict[str, Any]

_WHOLE_HEADER = "Piste-Whole: "
_LONGEST_HEADER = 8192
_LONGEST_PARAMETER = 512
_LONGEST = {
    "vendor": 64,
    "version": 16,
    "contentType": 256,
    "collector": 32,
    "loaderName": 32,
    "encoding": 32,
    "hostname": 8192,
    "ipAddress": 128,
    "useragent": 4096,
    "refererUri": 8192,
}
_UUID = re.compile(UUID_PATTERN)
_CREDENTIAL = re.compile("(proxy-)?authorization:", re.IGNORECASE)
# A header as a string of JSON, or in Thrift, where a control character follows each.
_CREDENTIAL_IN_TEXT = re.compile(
    rf'(?<="){_CREDENTIAL.pattern}(?:[^"\\]|\\.)*+|{_CREDENTIAL.pattern}[^\x00-\x08\x0a-\x1f]*',
    re.IGNORECASE,
)
_MASKING = re.compile(r"piste-enrich \(masks ([\w ]+)\)")
_LONGEST_MASKS = 480


class FailureType(Enum):
    """Each value is the end of the bad row's schema URI."""

    PAYLOAD_FORMAT = "collector_payload_format_violation/jsonschema/1-0-0"
    ADAPTER = "adapter_failures/jsonschema/1-0-0"
    TRACKER_PROTOCOL = "tracker_protocol_violations/jsonschema/1-0-1"
    SCHEMA = "schema_violations/jsonschema/2-0-1"
    ENRICHMENT = "enrichment_failures/jsonschema/2-0-1"
    SIZE = "size_violation/jsonschema/1-0-0"
    GENERIC = "generic_error/jsonschema/1-0-0"
    LOADER_PARSING = "loader_parsing_error/jsonschema/2-0-0"


def bad_row(kind: FailureType, stage: str, failure: Json, payload: object) -> bytes:
    return jsontext.encode(
        {
            "schema": f"iglu:com.snowplowanalytics.snowplow.badrows/{kind.value}",
            "data": {
                "processor": {"artifact": f"piste-{stage}", "version": __version__},
                "failure": {"timestamp": clock.to_iso(clock.now()), **failure},
                "payload": payload,
            },
        }
    )


def masking_stage(fields: Iterable[str]) -> str:
    """Enrich's name in its bad rows, which tells a loader that they are to be sealed."""
    listed = " ".join(sorted(fields))
    if not listed:
        return "enrich"
    return f"enrich (masks {listed if len(listed) <= _LONGEST_MASKS else 'many'})"


def masked_fields(row: Json) -> frozenset[str]:
    """The fields that were masked in a bad row's `enriched`, if its maker says."""
    maker = row["data"].get("processor")
    match = _MASKING.fullmatch(str(maker.get("artifact"))) if isinstance(maker, dict) else None
    return frozenset(FIELDS if match[1] == "many" else match[1].split()) if match else frozenset()


def size_violation(stage: str, limit: int, size: int, expectation: str, excerpt: str) -> bytes:
    failure = {
        "maximumAllowedSizeBytes": limit,
        "actualSizeBytes": min(size, 1 << 30),  # The most that the row's schema allows.
        "expectation": expectation,
    }
    return bad_row(FailureType.SIZE, stage, failure, _CREDENTIAL_IN_TEXT.sub("", excerpt))


def without_credentials(headers: Iterable[str]) -> list[str]:
    return [header for header in headers if not _CREDENTIAL.match(header)]


def bad_input(field: str, value: str | None, expectation: str) -> Json:
    """The message for a value that is not what its field needs."""
    return {"field": field[:64], "value": value, "expectation": expectation[:256]}


def fitted_request(request: Json) -> Json:
    """A bad row's request, cut to fit the row's schema. `whole_request` undoes this.

    The schema limits each value, but not how many headers there are. So whatever had to be cut
    is also kept whole, as JSON that is spread over headers of our own.
    """
    fitted = {key: _fit(key, value) if value else value for key, value in request.items()}
    for key in ("userId", "networkUserId"):
        if fitted.get(key) is not None and not _UUID.fullmatch(fitted[key]):
            fitted[key] = None
    if cut := {key: value for key, value in request.items() if value != fitted[key]}:
        text, room = jsontext.encode(cut).decode(), _LONGEST_HEADER - len(_WHOLE_HEADER)
        pieces = (_WHOLE_HEADER + text[at : at + room] for at in range(0, len(text), room))
        fitted["headers"] = [*(fitted.get("headers") or ()), *pieces]
    return fitted


def whole_request(request: Json) -> Json:
    """The request as it was received, from a bad row's `payload.raw` or else its `payload`."""
    headers = request.get("headers") or []
    if pieces := [it.removeprefix(_WHOLE_HEADER) for it in headers if it.startswith(_WHOLE_HEADER)]:
        with suppress(ValueError, TypeError):  # In another program's row, a client sent them.
            cut: Json = jsontext.decode("".join(pieces).encode())
            return request | {"headers": headers[: -len(pieces)]} | cut
    return request


def _fit(key: str, value: Any) -> Any:
    if key == "headers":
        return [it[:_LONGEST_HEADER] for it in value if not it.startswith(_WHOLE_HEADER)]
    if key in ("parameters", "querystring"):
        return [
            pair
            if len(pair["name"]) + len(pair["value"] or "") <= _LONGEST_PARAMETER
            else {part: it and it[:_LONGEST_PARAMETER] for part, it in pair.items()}
            for pair in value
        ]
    return value[: _LONGEST[key]] if key in _LONGEST else value
