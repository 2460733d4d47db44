"""JSON as trackers send it: exact numbers, bounded nesting, and strings cut mid-emoji."""

import json
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

MAX_DEPTH = 40
MAX_EXPONENT = 400
"""Past any double. Without a bound, checking or printing `1e999999999` would take for ever."""

# Matches whole pairs and escaped backslashes too, so that only a lone half fills the group.
_SURROGATES = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)


def exact_number(text: str) -> Decimal:
    try:
        number = Decimal(text)
        if -MAX_EXPONENT <= number.adjusted() <= MAX_EXPONENT:
            return number
    except InvalidOperation:
        pass
    raise ValueError(f"a number's exponent is beyond {MAX_EXPONENT}")


_decode = msgspec.json.Decoder(float_hook=exact_number).decode
encode = msgspec.json.Encoder(decimal_format="number").encode


def decode(text: bytes, *, deep: bool = False, max_depth: int = MAX_DEPTH) -> Any:
    """Parse JSON, with fractions as `Decimal`. Raises `ValueError` with the reason.

    `deep` is for a document whose parts are judged one by one later. Nesting is then limited only
    by the interpreter's stack, and a number that is out of range stays text, as `msgspec.Raw`.
    """
    try:
        try:
            value = _decode(text)
        except ValueError:
            # JavaScript cuts strings by UTF-16 unit. Half an emoji must not cost the event.
            text = _SURROGATES.sub(lambda match: b"?" if match[1] else match[0], text)
            mended = text.decode("utf-8-sig", errors="replace")
            value = _decode_any_number(mended) if deep else _decode(mended)
        if deep or _has_few_containers(text, max_depth) or is_shallow(value, max_depth):
            return value
    except RecursionError:
        pass
    raise ValueError(f"nested more than {max_depth} levels deep")


def _has_few_containers(text: bytes, most: int) -> bool:
    opened = text.count(b"{") + text.count(b"[")
    # Of two neighbours in an array, only one can be on the deepest path.
    return opened <= most or opened - text.count(b"},{") <= most


def _decode_any_number(text: str) -> Any:
    def number(digits: str) -> Any:
        try:
            return _decode(digits)
        except ValueError:
            return msgspec.Raw(digits.encode())

    msgspec.json.decode(text, type=msgspec.Raw)  # The standard library's syntax is looser.
    return json.loads(text, parse_float=number, parse_int=number)


def decode_within(text: bytes, max_depth: int) -> Any:
    """As `decode`, but with a chosen limit on nesting, and only for flawless Unicode."""
    with suppress(RecursionError):
        if is_shallow(value := _decode(text), max_depth):
            return value
    raise ValueError(f"nested more than {max_depth} levels deep")


def is_shallow(value: Any, max_depth: int = MAX_DEPTH) -> bool:
    level = [value]
    for _ in range(max_depth + 1):
        containers = [item for item in level if type(item) is dict or type(item) is list]
        if not containers:
            return True
        level = []
        for container in containers:
            level += container.values() if type(container) is dict else container
    return False
