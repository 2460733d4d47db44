"""Snowplow's bad rows: what failed, why, and the payload to repair it from."""

from enum import Enum
from typing import Any

from piste.model import clock, jsontext
from piste.version import __version__

Json = dict[str, Any]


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


def size_violation(stage: str, limit: int, size: int, expectation: str, excerpt: str) -> bytes:
    failure = {
        "maximumAllowedSizeBytes": limit,
        "actualSizeBytes": min(size, 1 << 30),  # The most that the row's schema allows.
        "expectation": expectation,
    }
    return bad_row(FailureType.SIZE, stage, failure, excerpt)


def bad_input(field: str, value: str | None, expectation: str) -> Json:
    """The message for a value that is not what its field needs."""
    return {"field": field[:64], "value": value, "expectation": expectation[:256]}
