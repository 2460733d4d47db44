"""Holds each field to the length that Snowplow's warehouse columns allow."""

from typing import Annotated

import msgspec

from piste.model.bad_row import Json, bad_input
from piste.model.event import FIELDS

# Converting to this checks every field in one call.
_WithinLimits = msgspec.defstruct(
    "_WithinLimits",
    [(name, Annotated[str, msgspec.Meta(max_length=spec.limit)]) for name, spec in FIELDS.items()],
    array_like=True,
    gc=False,
)


def overlong(values: tuple[str, ...], line: str) -> list[Json]:
    """A message for each of an event's values that is too long. `line` is their TSV."""
    # Limits count UTF-16 units, which are characters unless there are emoji and the like.
    if line.isascii() or _units(line) == len(line):
        try:
            msgspec.convert(values, _WithinLimits)
        except msgspec.ValidationError:
            pass
        else:
            return []
    return [
        bad_input(name, value, f"may only be {spec.limit} characters long")
        for (name, spec), value in zip(FIELDS.items(), values, strict=True)
        if spec.limit and 2 * len(value) > spec.limit and _units(value) > spec.limit
    ]


def _units(text: str) -> int:
    return len(text.encode("utf-16")) // 2 - 1  # Less the byte-order mark.
