"""JSON values to Arrow arrays of a schema's column type.

Arrow reads a whole batch as it was sent, or else refuses it. Only then is each value fitted in
Python, which takes five times as long. The two ways give the same result.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from piste.iglu.columns import EMPTY, Array, Fixed, Scalar, Struct, Type
from piste.lake.fitting import fitter
from piste.lake.table import TIMESTAMP
from piste.model import jsontext

Leaf = Scalar | Fixed

_ARROW_TYPES = {
    Scalar.STRING: pa.string(),
    Scalar.BOOLEAN: pa.bool_(),
    Scalar.INT32: pa.int32(),
    Scalar.INT64: pa.int64(),
    Scalar.DOUBLE: pa.float64(),
    Scalar.DATE: pa.date32(),
    Scalar.TIMESTAMP: TIMESTAMP,
    Scalar.JSON: pa.string(),
}
_COUNTS: dict[Leaf, pa.DataType] = {Scalar.DATE: pa.int32(), Scalar.TIMESTAMP: pa.int64()}
_LONGEST_VALUE = 999_000  # Arrow's JSON reader refuses a line of over a million bytes.
# Decimals are read as doubles, which keep up to 15 digits exactly.
_BEYOND_A_DOUBLE = r"[:,\[]\s*-?(?:[\d.]{16}|[\d.]+[eE])"
_FINEST_SCALE = 38 - 15  # Past it, 15 digits overflow in Arrow's cast, which does not notice.
_YEAR_ZERO = r'"0000-|\\u00[23]'  # Arrow has one and Python has not. An escape could hide it.


def arrow_type(column: Type) -> pa.DataType:
    if isinstance(column, Struct):
        return pa.struct((name, arrow_type(field.type)) for name, field in column.fields.items())
    if isinstance(column, Array):
        return pa.list_(arrow_type(column.item))
    if isinstance(column, Fixed):
        return pa.decimal128(column.precision, column.scale)
    return _ARROW_TYPES[column]


class Converter:
    def __init__(self, column: Type) -> None:
        self._type = arrow_type(column)
        self._empty = column == EMPTY
        self._fit = fitter(column)
        self._fitted = _json_type(column, lambda leaf: _COUNTS.get(leaf) or arrow_type(leaf))
        self._sent, *self._casts = (_json_type(column, it) for it in (_sent, _spelt, arrow_type))
        parts = set(_parts(column))
        scales = [part.scale for part in parts if isinstance(part, Fixed)]
        self._reads_as_sent = parts.isdisjoint({None, Scalar.JSON}) and all(
            scale <= _FINEST_SCALE for scale in scales
        )
        doubts = [_BEYOND_A_DOUBLE] if scales else []
        self._doubts = doubts + ([] if parts.isdisjoint(_COUNTS) else [_YEAR_ZERO])

    def convert(self, texts: Sequence[msgspec.Raw]) -> tuple[pa.Array, list[int]]:
        """Return the typed values, and the positions of those that did not wholly fit."""
        if self._reads_as_sent:
            with suppress(pa.ArrowInvalid):
                return self._as_sent(_lines(texts)), []
        return self.one_by_one(texts)

    def one_by_one(self, texts: Sequence[msgspec.Raw]) -> tuple[pa.Array, list[int]]:
        fitted, misfits = [], []
        for position, text in enumerate(texts):
            lost: list[Any] = []
            try:
                value = self._fit(jsontext.decode(bytes(text)), lost)
            except ValueError:
                value, lost = None, [text]
            if len(encoded := jsontext.encode(value)) > _LONGEST_VALUE:
                encoded, lost = b"null", [text]
            fitted.append(encoded)
            if lost:
                misfits.append(position)
        if self._empty:
            return pa.nulls(len(texts), self._type), misfits
        return _read(_lines(fitted), self._fitted).view(self._type), misfits

    def _as_sent(self, lines: bytes) -> pa.Array:
        if any(pc.match_substring_regex(lines, doubt).as_py() for doubt in self._doubts):
            raise pa.ArrowInvalid("a value may lose something")
        values = _read(lines, self._sent)
        for cast in self._casts:
            values = values.cast(cast)
        return values.view(self._type)


def _lines(texts: Sequence[bytes | msgspec.Raw]) -> bytes:
    return b'{"v":%b}' % b'}\n{"v":'.join(texts)


def _read(lines: bytes, as_type: pa.DataType) -> pa.Array:
    table = pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        pyarrow.json.ParseOptions(pa.schema([("v", as_type)]), unexpected_field_behavior="error"),
    )
    return table["v"].combine_chunks()


def _json_type(column: Type, leaf_type: Callable[[Leaf], pa.DataType]) -> pa.DataType:
    """The column's layout as Arrow's JSON reader sees it: under property names."""
    if isinstance(column, Struct):
        fields = column.fields.values()
        return pa.struct((it.properties[0], _json_type(it.type, leaf_type)) for it in fields)
    if isinstance(column, Array):
        return pa.list_(_json_type(column.item, leaf_type))
    return leaf_type(column)


def _sent(leaf: Leaf) -> pa.DataType:
    return pa.float64() if isinstance(leaf, Fixed) else _spelt(leaf)


def _spelt(leaf: Leaf) -> pa.DataType:
    """Arrow's casts from text refuse whatever they would have to round."""
    return pa.string() if isinstance(leaf, Fixed) or leaf in _COUNTS else arrow_type(leaf)


def _parts(column: Type) -> Iterator[Leaf | None]:
    """The leaves, and None for an object with no properties."""
    if column == EMPTY:
        yield None
    elif isinstance(column, Struct):
        for field in column.fields.values():
            yield from _parts(field.type)
    elif isinstance(column, Array):
        yield from _parts(column.item)
    else:
        yield column
