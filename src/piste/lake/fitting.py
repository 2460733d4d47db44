"""Fits one JSON value to a column type, and notes what the column cannot hold of it."""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Context, Decimal
from typing import Any

from piste.iglu.columns import Array, Fixed, Scalar, Struct, Type
from piste.model import jsontext

_NUMBERS = (int, Decimal)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WIDE = Context(prec=38)

Fitter = Callable[[Any, list[Any]], Any]
"""Returns what the column can hold of a value, and adds to the list whatever it cannot.

Dates and instants come back as counts since 1970, and decimals as text.
"""


def fitter(column: Type) -> Fitter:
    if isinstance(column, Struct):
        return _struct_fitter(column)
    if isinstance(column, Array):
        fit_item = fitter(column.item)
        return _only((list,), lambda items, lost: [fit_item(item, lost) for item in items])
    if isinstance(column, Fixed):
        return _only(_NUMBERS, lambda number, _: _fixed(Decimal(number), column))
    return _SCALAR_FITTERS[column]


def _only(types: tuple[type, ...], convert: Fitter) -> Fitter:
    def fit(value: Any, lost: list[Any]) -> Any:
        if type(value) in types:
            try:
                return convert(value, lost)
            except (ValueError, ArithmeticError):
                pass
        if value is not None:
            lost.append(value)
        return None

    return fit


def _struct_fitter(column: Struct) -> Fitter:
    slots = {
        name: (field.properties[0], fitter(field.type))
        for field in column.fields.values()
        for name in field.properties
    }
    # Most properties are strings, and this spares each of them two calls.
    strings = {
        field.properties[0]
        for field in column.fields.values()
        if field.type is Scalar.STRING and len(field.properties) == 1
    }

    def fit(properties: dict[str, Any], lost: list[Any]) -> dict[str, Any]:
        fitted: dict[str, Any] = {}
        for name, value in properties.items():
            if type(value) is str and name in strings:
                fitted[name] = value
            elif (slot := slots.get(name)) and slot[0] not in fitted:
                fitted[slot[0]] = slot[1](value, lost)
            else:
                lost.append(value)
        return fitted

    return _only((dict,), fit)


def _integer(bits: int) -> Fitter:
    limit = 1 << bits - 1

    def convert(number: int | Decimal, _: list[Any]) -> int:
        if not -limit <= number < limit or number != int(number):
            raise ValueError
        return int(number)

    return _only(_NUMBERS, convert)


def _double(number: int | Decimal, _: list[Any]) -> float:
    if math.isinf(double := float(number)):
        raise ValueError
    return double


def _fixed(number: Decimal, column: Fixed) -> str:
    scaled = number.quantize(Decimal(1).scaleb(-column.scale), context=_WIDE)
    if scaled != number or len(scaled.as_tuple().digits) > column.precision:
        raise ValueError
    return f"{scaled:f}"


def _date(text: str, _: list[Any]) -> int:
    return (date.fromisoformat(text) - _EPOCH.date()).days


def _timestamp(text: str, lost: list[Any]) -> int:
    instant = datetime.fromisoformat(text.upper())
    if instant.tzinfo is None:
        raise ValueError
    if len(text) > 27 and re.search(r"\.\d{6}0*[1-9]", text):
        lost.append(text)  # Finer than the column's microseconds.
    return (instant - _EPOCH) // datetime.resolution


def _json(value: Any, _: list[Any]) -> str | None:
    return None if value is None else jsontext.encode(value).decode()


_SCALAR_FITTERS: dict[Scalar, Fitter] = {
    Scalar.STRING: _only((str,), lambda text, _: text),
    Scalar.BOOLEAN: _only((bool,), lambda flag, _: flag),
    Scalar.INT32: _integer(32),
    Scalar.INT64: _integer(64),
    Scalar.DOUBLE: _only(_NUMBERS, _double),
    Scalar.DATE: _only((str,), _date),
    Scalar.TIMESTAMP: _only((str,), _timestamp),
    Scalar.JSON: _json,
}
