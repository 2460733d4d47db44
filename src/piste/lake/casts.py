"""Text to typed Arrow columns, with an account of what did not fit."""

import re
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal

import pyarrow as pa
import pyarrow.compute as pc

INSTANT = pa.timestamp("us", "UTC")
MONEY = pa.decimal128(18, 2)

_NOT_PLAIN_MONEY = r"[^\d.-]|\d{17}|\.\d{3}"
_PAST_MICROSECONDS = r"(\.\d{6})\d+$"
_HEXADECIMAL = ("0x", "0X")
_NUMBER = re.compile(r"[-+.0-9eE]+")  # Decimal would also take 1_0 and spaces.
_NULL = pa.scalar(None, pa.string())
_EMPTY = pa.scalar("", pa.string())


def empty_as_null(text: pa.StringArray) -> pa.StringArray:
    empty = pc.equal(text, _EMPTY)
    if not empty.false_count:
        return pa.nulls(len(text), pa.string())
    return pc.if_else(empty, _NULL, text) if empty.true_count else text


def cast(text: pa.StringArray, to: pa.DataType) -> tuple[pa.Array, list[int]]:
    """The column, and the rows that lost something: they are rounded, or else null."""
    if text.null_count == len(text):
        return pa.nulls(len(text), to), []
    with suppress(pa.ArrowInvalid):
        return _cast_all(text, to), []
    if to == INSTANT:  # Whole archives have nanoseconds, too many to take one by one.
        with suppress(pa.ArrowInvalid):
            column = _cast_all(pc.replace_substring_regex(text, _PAST_MICROSECONDS, r"\1"), to)
            return column, _rows(pc.match_substring_regex(text, r"\.\d{6}0*[1-9]"))

    distinct = text.drop_null().unique()
    values, inexact = _cast_each(distinct, to)
    misfits = pc.is_in(text, pa.array(inexact, pa.string()))
    return values.take(pc.index_in(text, distinct)), _rows(misfits)


def _rows(mask: pa.BooleanArray) -> list[int]:
    return list(pc.indices_nonzero(mask).to_pylist())


def _cast_all(text: pa.StringArray, to: pa.DataType) -> pa.Array:
    if to == INSTANT:
        return text.cast(pa.timestamp("us")).cast(INSTANT)
    # Arrow can parse an overlong decimal into a wrong number, so admit only plain short ones.
    if to == MONEY and pc.any(pc.match_substring_regex(text, _NOT_PLAIN_MONEY)).as_py():
        raise pa.ArrowInvalid("not a plain amount")
    # Arrow reads 0xFFFFFFFF as -1.
    if pa.types.is_integer(to) and _has_hexadecimal(text):
        raise pa.ArrowInvalid("not in base ten")
    column = text.cast(to)
    if to == pa.float64() and pc.is_finite(column).false_count:
        raise pa.ArrowInvalid("beyond a double")
    return column


def _has_hexadecimal(text: pa.StringArray) -> bool:
    return any(pc.starts_with(text, start).true_count for start in _HEXADECIMAL)


def _cast_each(texts: pa.StringArray, to: pa.DataType) -> tuple[pa.Array, list[str]]:
    """Cast what will, and round or null the rest. Also returns the texts that lost something."""
    with suppress(pa.ArrowInvalid):
        return _cast_all(texts, to), []
    if len(texts) > 1:
        # Halving finds a few odd values among many in a few casts.
        middle = len(texts) // 2
        first, second = _cast_each(texts[:middle], to), _cast_each(texts[middle:], to)
        return pa.concat_arrays([first[0], second[0]]), first[1] + second[1]
    text = texts[0].as_py()
    with suppress(pa.ArrowInvalid, ArithmeticError):
        nearest, exact = _nearest(text, to)
        return _cast_all(pa.array([nearest], pa.string()), to), [] if exact else [text]
    return pa.nulls(1, to), [text]


def _nearest(text: str, to: pa.DataType) -> tuple[str, bool]:
    """The closest text that the column could hold, and whether it means the same."""
    if to == MONEY and _NUMBER.fullmatch(text):
        rounded = Decimal(text).quantize(Decimal("0.01"), ROUND_HALF_UP)
        return str(rounded), rounded == Decimal(text)
    if to == INSTANT and (match := re.fullmatch(r"(.*\.\d{6})(\d+)", text)):
        return match[1], not match[2].strip("0")
    if pa.types.is_integer(to) and _NUMBER.fullmatch(text):  # As 5.0 and 1e3.
        whole = Decimal(text).quantize(Decimal(1))
        if whole == Decimal(text):
            return str(whole), True
    return text, False
