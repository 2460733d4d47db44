"""The `failures` table: its layout, and its row for each bad row."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import pyarrow as pa

from piste.lake.atomic import Lines
from piste.lake.causes import Cause, first_cause
from piste.lake.table import TIMESTAMP, Layout
from piste.model import jsontext
from piste.model.bad_row import Json, masked_fields, whole_request
from piste.model.event import FIELDS, UUID_PATTERN, clean
from piste.model.outage import is_outage
from piste.model.schema_key import SchemaKey

# The event's own fields, and the tracker parameter to fall back on.
_EVENT_COLUMNS = {
    "app_id": "aid",
    "event_id": "eid",
    "user_id": "uid",
    "domain_userid": "duid",
    "network_userid": "tnuid",
}
_DESCRIBED = pa.schema(
    [
        ("failure_type", pa.string()),
        ("schema", pa.string()),
        ("path", pa.string()),
        ("message", pa.string()),
        ("failure_tstamp", TIMESTAMP),
        ("collector_tstamp", TIMESTAMP),
        *((name, pa.string()) for name in _EVENT_COLUMNS),
        ("event_key", pa.string()),
        ("resolved_at", TIMESTAMP),
        ("bad_row", pa.string()),
        ("failure_date", pa.date32()),
        ("outage", pa.bool_()),
    ]
)
LAYOUT = Layout(
    name="failures",
    schema=pa.schema([("failure_id", pa.string()), *_DESCRIBED, ("load_tstamp", TIMESTAMP)]),
    partitions=("failure_date",),
    statistics=("failure_tstamp", "load_tstamp", "event_key"),
)

SEALED = '{"sealed":"1.'
"""How a sealed `bad_row` starts. The number is its format."""
USER_COLUMNS = ("user_id", "domain_userid", "network_userid")
CAUSE_COLUMNS = ("failure_type", "schema", "path", "message", "outage")

_UUID = re.compile(UUID_PATTERN)
_HAS_EVENT_ID = re.compile(rf'eid"\s*:\s*"{UUID_PATTERN}"')
_SENT_AT = re.compile(r'"stm"\s*:\s*"?\d+"?')
# What is not shaped like a bad row can fail in any of these ways while we look into it.
MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def describe(records: Sequence[bytes], *, keyed: bool = True) -> tuple[list[str], list[Json]]:
    """Each record's `failure_id`, and its other columns. No record is ever refused.

    `event_key` is slow to work out for a few records, and is left out unless `keyed`.
    `masked` is no column: it says that enrich had masks.
    """
    ids, rows, events = [], [], []
    for record in records:
        row: Json = {"bad_row": record.decode(errors="backslashreplace")}
        try:
            identity, event = _read(record, row)
        except MISSHAPEN:
            row |= {"failure_type": "unreadable", "message": "the record is not a bad row"}
            identity, event = record, b""
        row.setdefault("failure_tstamp", datetime.now(UTC))
        row["failure_date"] = row["failure_tstamp"].date()
        ids.append(sha256(identity).hexdigest()[:32])
        rows.append(row)
        events.append(event)

    if keyed and events:
        lines = Lines(events)
        for position, key in zip(lines.positions, lines.event_keys(), strict=True):
            rows[position]["event_key"] = key
    return ids, rows


def failure_rows(described: list[Json]) -> pa.Table:
    return pa.Table.from_pylist(described, _DESCRIBED)


def payload_columns(record: bytes) -> Json:
    """The columns that change when something is taken out of a bad row's payload."""
    (row,) = describe([record], keyed=False)[1]
    return {name: row.get(name) for name in (*_EVENT_COLUMNS, "bad_row")}


def read_bad_row(stored: str) -> Json:
    """A `bad_row` value: of a sealed one, what anyone may see. Raises `ValueError`."""
    bad_row: Json = jsontext.decode(stored.encode(), deep=True)
    return bad_row | {"sealed": True} if stored.startswith(SEALED) else bad_row


def _read(record: bytes, row: Json) -> tuple[bytes, bytes]:
    """Fill in `row`. Return what identifies the failure, and its event as TSV if it has one."""
    bad_row = jsontext.decode(record, deep=True)
    key, failure, payload = (
        bad_row["schema"],
        bad_row["data"]["failure"],
        bad_row["data"]["payload"],
    )
    row["failure_type"] = parsed.name if (parsed := SchemaKey.parse(key)) else "unknown"
    row["outage"], row["masked"] = is_outage(bad_row), bool(masked_fields(bad_row))
    cause = Cause(None, None, "see bad_row")
    with suppress(*MISSHAPEN):
        cause = first_cause(failure)
    row |= {name: _text(value) for name, value in cause._asdict().items()}
    with suppress(*MISSHAPEN):
        row["failure_tstamp"] = _instant(failure["timestamp"])
    if not isinstance(payload, dict):
        # Cut-off payloads may look alike, so the collector's refusals keep their time.
        unique = failure if row["failure_type"] == "size_violation" else None
        return jsontext.encode([key, payload, unique]), b""

    request, event = whole_request(payload.get("raw", payload)), payload.get("enriched") or {}
    payload = payload | {"raw": request} if "raw" in payload else request
    parameters = _parameters(request)
    for name, parameter in _EVENT_COLUMNS.items():
        row[name] = _text(event.get(name) or parameters.get(parameter))
    row["network_userid"] = row["network_userid"] or _text(request.get("networkUserId"))
    with suppress(*MISSHAPEN):
        row["collector_tstamp"] = _instant(request["timestamp"])

    # An event is the same event when its tracker retries, or when it fails for another reason.
    sent = sorted(pair for pair in parameters.items() if pair[0] != "stm")
    identity: object = payload
    if _UUID.fullmatch(row["event_id"] or ""):
        identity = [row["event_id"], sent]
    elif _HAS_EVENT_ID.search(body := parameters.get("body") or ""):
        identity = [request.get("vendor"), request.get("version"), _SENT_AT.sub("", body)]
    if cause.path in parameters:  # A refused parameter is missing from the event, and so its key.
        return jsontext.encode(identity), b""
    fields = ["" if value is None else str(value) for value in map(event.get, FIELDS)]
    if not "".join(fields).isprintable():
        fields = [*map(clean, fields)]
    return jsontext.encode(identity), "\t".join(fields).encode()


def _parameters(request: Json) -> dict[str, Any]:
    pairs = request.get("parameters") or request.get("querystring") or []
    parameters = {pair["name"]: pair.get("value") for pair in pairs}
    if not request.get("body"):
        return parameters
    with suppress(*MISSHAPEN):
        (event,) = jsontext.decode(request["body"].encode())["data"]
        return {**event, **parameters}
    return {**parameters, "body": request["body"]}


def _instant(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def _text(value: object) -> str | None:
    return None if value is None else str(value)
