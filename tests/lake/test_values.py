"""Arrow's reading of a batch must agree with fitting each value in Python."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from piste.iglu.columns import column_type
from piste.lake.values import Converter

MONEY = {"type": "number", "multipleOf": 0.01, "minimum": -1000, "maximum": 1000}
WIDE = {"type": "number", "multipleOf": 1e-10, "minimum": -1e20, "maximum": 1e20}
FINE = {"type": "number", "multipleOf": 1e-30, "minimum": -1e7, "maximum": 1e7}
INSTANT = {"type": "string", "format": "date-time"}
DATE = {"type": "string", "format": "date"}

numbers = st.from_regex(r"-?(0|[1-9]\d{0,20})(\.\d{1,20})?([eE]-?\d{1,3})?", fullmatch=True)
moments = st.from_regex(
    r"(0000|0001|2024|9999)-(02|12|13)-(01|29|31)"
    r"([Tt ](00|23|24)(:(00|59)(:(00|59|60)([.,][019]{0,9})?)?)?)?(Z|z|[+-](01|24):?(00|30|60)?)?",
    fullmatch=True,
).map(json.dumps)


def nested(leaf):
    inner = {"type": "object", "properties": {"atOnce": leaf}}
    return {"type": "object", "properties": {"items": {"type": "array", "items": inner}}}


CONVERTERS = [Converter(column_type(nested(leaf))) for leaf in (MONEY, WIDE, FINE, INSTANT, DATE)]


@settings(max_examples=300)
@given(st.one_of(numbers.filter(str.isascii), moments))
@example("0.10000000000000001")
@example("1e-400")
@example("-0.0")
@example("0.001")
@example("400000000")
@example("999999999999999")
@example('"12.5"')
@example('"0000-01-01"')
@example('"\\u0030000-01-01T00:00:00Z"')
@example('"2024-02-29T12:00:00.1234567Z"')
def test_both_ways_agree(value):
    texts = [b"null", b'{"items":null}', b'{"items":[null,{},{"atOnce":%b}]}' % value.encode()]
    for converter in CONVERTERS:
        assert converter.convert(texts) == converter.one_by_one(texts)


@pytest.mark.parametrize(
    ("leaf", "sent", "stored"),
    [
        (MONEY, "-19.9", "-19.90"),
        (INSTANT, '"2024-03-10T13:00:00.123+01:00"', "2024-03-10 12:00:00.123000+00:00"),
        (DATE, '"2024-02-29"', "2024-02-29"),
    ],
)
def test_usual_values_are_read_by_arrow(leaf, sent, stored):
    converter = Converter(column_type(nested(leaf)))
    converter.one_by_one = None

    values, misfits = converter.convert([b'{"items":[{"atOnce":%b}]}' % sent.encode()])

    assert (str(values.to_pylist()[0]["items"][0]["at_once"]), misfits) == (stored, [])
