"""Holds each field to the length that Snowplow's warehouse columns allow."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec

from piste.model.bad_row import Json, bad_input
from piste.model.event import FIELDS


class Lengths:
    def __init__(self, limits: Mapping[str, int]) -> None:
        self._limits = {name: limits.get(name) for name in FIELDS}
        # Converting to this checks every field in one call.
        self._within_limits = msgspec.defstruct(
            "WithinLimits",
            [(name, Annotated[str, msgspec.Meta(max_length=limits.get(name))]) for name in FIELDS],
            array_like=True,
            gc=False,
        )

    def check(self, values: tuple[str, ...], line: str) -> list[Json]:
        """A message for each of an event's values that is too long. `line` is their TSV."""
        # Limits count UTF-16 units, which are characters unless there are emoji and the like.
        units: Sequence[str] = values
        if not line.isascii() and _units(line) != len(line):
            units = [value if value.isascii() else "." * _units(value) for value in values]
        try:
            msgspec.convert(units, self._within_limits)
        except msgspec.ValidationError:
            return [
                bad_input(name, value, f"may only be {limit} characters long")
                for (name, limit), value in zip(self._limits.items(), values, strict=True)
                if limit and _units(value) > limit
            ]
        return []


def _units(text: str) -> int:
    return len(text.encode("utf-16")) // 2 - 1  # Less the byte-order mark.
