import json
import struct
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piste.model import clock, jsontext
from piste.model import payload as thrift
from piste.model.event import FIELDS
from piste.model.payload import Payload
from piste.model.schema_key import SchemaKey


def thrift_string(field_id, text):
    return struct.pack(">bhi", 11, field_id, len(text)) + text


def test_atomic_fields_are_those_of_the_reference(shared):
    _, *rows = (shared / "reference/atomic-fields.tsv").read_text().splitlines()

    assert [(name, spec.limit, spec.parameters.split()) for name, spec in FIELDS.items()] == [
        (name, int(limit) if limit else None, parameters.replace(",", " ").split())
        for _, name, _, limit, parameters, _ in (row.split("\t") for row in rows)
    ]


@pytest.mark.parametrize("body", [None, b"", b"\0\xff"])
def test_a_payload_is_a_bare_binary_thrift_struct(body):
    payload = Payload(
        ip_address="é", timestamp=5, body=body, headers=["A: b"], schema=thrift.SCHEMA
    )
    fields = [
        thrift_string(100, "é".encode()),
        struct.pack(">bhq", 10, 200, 5),
        b"" if body is None else thrift_string(340, body),
        struct.pack(">bhbii", 15, 350, 11, 1, 4) + b"A: b",
        thrift_string(31337, thrift.SCHEMA.encode()),
    ]

    assert thrift.encode(payload) == b"".join(fields) + b"\0"
    assert thrift.decode(thrift_string(999, b"new") + b"".join(fields[::-1]) + b"\0") == payload


@given(st.integers(0, 120), st.binary(max_size=8), st.integers(0, 8))
def test_a_damaged_payload_decodes_or_is_refused(position, noise, dropped):
    whole = thrift.encode(Payload("ip", 5, body=b"{}", headers=["A: b"], schema=thrift.SCHEMA))
    try:
        payload = thrift.decode(whole[:position] + noise + whole[position + dropped :])
    except ValueError:
        return
    assert payload.schema == thrift.SCHEMA


@given(st.integers(-62_135_596_800_000, clock.LATEST))
def test_timestamps_print_as_datetime_would(millis):
    instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=millis)

    assert clock.to_text(millis) + "+00:00" == instant.isoformat(" ", "milliseconds")


def test_json_numbers_keep_their_digits():
    text = b"[19.90,1.0,0.1234567890123456789012,123456789012345678901234567890]"

    assert jsontext.encode(jsontext.decode(text)) == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (rb'"cut \ud83d"', "cut ?"),
        (rb'["\ude00","\ud83d\ude00","\\ud83d"]', ["?", "😀", "\\ud83d"]),
        (b'"caf\xe9"', "caf\ufffd"),
    ],
)
def test_half_an_emoji_or_a_stray_byte_does_not_spoil_json(text, value):
    assert jsontext.decode(text) == value


@pytest.mark.parametrize("text", [b"[" * 41 + b"]" * 41, b"[" * 100_000, b"1e999999999", b"NaN"])
def test_json_past_the_limits_is_refused(text):
    with pytest.raises(ValueError, match=r"deep|exponent|malformed"):
        jsontext.decode(text)


def test_json_at_the_limits_is_accepted():
    for text in (b"[" * 40 + b"]" * 40, json.dumps([{"a": []}] * 100).encode()):
        assert jsontext.decode(text) == json.loads(text)


@pytest.mark.parametrize(
    "path", ["../a/jsonschema/1-0-0", "v/a/jsonschema/0-0-1", "v/a/jsonschema/1-00-0", "v/a/1-0-0"]
)
def test_malformed_schema_uris_are_refused(path):
    assert SchemaKey.parse(f"iglu:{path}") is None


@pytest.mark.parametrize("level", ['[{},{"a":%s},{}]', '["},{",{"},{":%s}]'])
def test_neighbours_do_not_hide_nesting(level):
    text = "1"
    for _ in range(4):
        text = level % text

    assert jsontext.decode(text.encode(), max_depth=8) == json.loads(text)
    with pytest.raises(ValueError, match="more than 7 levels"):
        jsontext.decode(text.encode(), max_depth=7)
