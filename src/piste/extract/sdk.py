"""Events as the Scala Analytics SDK writes them in JSON."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from piste.extract.batch import Batch, column_of
from piste.extract.selection import GEO_LOCATION, fields_of
from piste.lake import casts
from piste.lake.atomic import TYPES
from piste.model.event import FIELDS, Kind
from piste.model.schema_key import SchemaKey

JSON_FIELDS = ("unstruct_event", "contexts", "derived_contexts")
GEO_FIELDS = ("geo_latitude", "geo_longitude")

_ATOMIC = [name for name in FIELDS if name not in JSON_FIELDS]
_ESCAPED = bytes(range(0x20)) + b'"\\'
# By the length of a fraction with its point, the zeros that fill its last group of three.
_FRACTION_PADDING = pa.array(["", *("0" * (-digits % 3) for digits in range(10))], pa.string())
_encode = msgspec.json.Encoder().encode


def events(batch: Batch) -> pa.StringArray:
    """One JSON object for each row, joined from columns so that other threads can run meanwhile."""
    pieces, constant = [], "{"
    for name in _ATOMIC:
        constant += f'"{name}":'
        text = batch.text(name)
        if text.null_count == len(text):  # As most are.
            constant += "null,"
        else:
            values, quote = _atomic(batch, name, text)
            if values.null_count:
                values, quote = _between(quote, values, quote).fill_null("null"), ""
            # Without nulls, the quotes join the constants and the column is copied only once.
            pieces += [constant + quote, values]
            constant = quote + ","
    places = _between(f',"{GEO_LOCATION}":"', geo_location(batch), '"')
    endings = [
        b"," + _encode(schemas)[1:] if schemas else b"}"
        for schemas in _by_schema(batch, JSON_FIELDS)
    ]
    pieces += [constant[:-1], places.fill_null(""), _as_strings(endings)]
    return pc.binary_join_element_wise(*pieces, "")


def schema_column(batch: Batch, column: str) -> pa.StringArray:
    """One schema's part of each row's object."""
    rows = _by_schema(batch, fields_of(column), column)
    return _as_strings([_encode(schemas[column]) if schemas else None for schemas in rows])


def geo_location(batch: Batch) -> pa.StringArray:
    texts = {name: batch.text(name) for name in GEO_FIELDS}
    for name, text in texts.items():
        batch.cast(text, pa.float64(), name)
    return pc.binary_join_element_wise(*texts.values(), ",")


def _atomic(batch: Batch, name: str, text: pa.StringArray) -> tuple[pa.StringArray, str]:
    """A field's values, and the quote, if any, that each still needs around it to be JSON."""
    kind = FIELDS[name].kind
    if kind is Kind.TEXT:
        return (_encoded(text), "") if _needs_escapes(text) else (text, '"')
    if kind is Kind.TIME:
        return _iso(batch, name, text), '"'
    if kind in (Kind.INTEGER, Kind.BOOLEAN):
        return batch.cast(text, TYPES[kind], name).cast(pa.string()), ""
    return _encoded(batch.cast(text, pa.float64(), name)), ""


def _needs_escapes(text: pa.StringArray) -> bool:
    characters = bytes(text.buffers()[2] or b"")
    return len(characters.translate(None, _ESCAPED)) < len(characters)


def _between(start: str, text: pa.StringArray, end: str) -> pa.StringArray:
    return pc.binary_join_element_wise(start, text, end, "") if start else text


def _encoded(column: pa.Array) -> pa.StringArray:
    return _as_strings([None if value is None else _encode(value) for value in column.to_pylist()])


def _as_strings(texts: Sequence[bytes | None]) -> pa.StringArray:
    return pa.array(texts, pa.binary()).view(pa.string())


def _iso(batch: Batch, name: str, text: pa.StringArray) -> pa.StringArray:
    """As Java writes an instant: with 0, 3, 6 or 9 digits of fraction."""
    instants = batch.cast(text, casts.INSTANT, name)
    batch.rounded.discard(name)  # The fraction is taken from the text.
    seconds = instants.cast(pa.timestamp("us")).cast(pa.string())
    seconds = pc.binary_replace_slice(pc.binary_replace_slice(seconds, 19, 26, ""), 10, 11, "T")
    fraction = pc.ascii_rtrim(pc.utf8_slice_codeunits(text, 19, 29), "0")
    padding = _FRACTION_PADDING.take(pc.binary_length(fraction))
    return pc.binary_join_element_wise(seconds, pc.ascii_rtrim(fraction, "."), padding, "Z", "")


def _by_schema(batch: Batch, fields: Iterable[str], only: str = "") -> list[dict[str, Any]]:
    """By row and column: the event's data, or the sent entities followed by the derived."""
    rows: list[dict[str, Any]] = [{} for _ in range(len(batch.lines))]
    for field in fields:
        for row, values in enumerate(batch.values(field)):
            for value in values:
                column = column_of(field, value.schema)
                if only and column != only:
                    continue
                if column is None:
                    batch.fail(row, field, value.schema, "is not an Iglu schema URI")
                elif field == "unstruct_event":
                    rows[row][column] = value.data
                else:
                    rows[row].setdefault(column, []).append(_versioned(value.data, value.schema))
    return rows


def _versioned(data: msgspec.Raw, uri: str) -> msgspec.Raw:
    text = bytes(data)
    if not text.startswith(b"{"):
        return data
    opening = text[:-1].rstrip()
    # Last, so that it wins over a property of the same name.
    return msgspec.Raw(opening + _version_property(uri)[opening == b"{" :])


@lru_cache(maxsize=4096)
def _version_property(uri: str) -> bytes:
    key = SchemaKey.parse(uri)
    assert key
    return f',"_schema_version":"{key.version}"}}'.encode()
