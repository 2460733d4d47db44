"""One block's lines while columns are read from them: each JSON field is parsed once."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Raw

from piste.extract.selection import TYPE_NAMES
from piste.lake import casts
from piste.lake.atomic import Lines, invalid_value
from piste.model import jsontext
from piste.model.bad_row import Json
from piste.model.schema_key import SchemaKey

NULL = Raw(b"null")

Values = Sequence[Any]
"""The self-describing values of one field of one row. Each has `schema` and `data`."""

_TYPE_NAMES = {to: name for name, to in TYPE_NAMES.items()}


class Batch:
    def __init__(self, lines: Lines, keys: Iterable[str]) -> None:
        """`keys` are those that paths start with. They are picked out as a field is parsed."""
        self.lines = lines
        self.failures: dict[int, Json] = {}
        """By row, the first thing found wrong."""
        self.rounded: set[str] = set()
        """The columns in which a value lost digits."""
        # msgspec cannot name a field with a character that JSON escapes.
        plain = sorted({key for key in keys if not re.search(r'["\\\x00-\x1f]', key)})
        self.attributes = {key: f"key_{number}" for number, key in enumerate(plain)}
        """For each key, its attribute on the `data` of values that were parsed `by_key`."""
        self._parsed: dict[tuple[str, bool], list[Values]] = {}

    def fail(self, row: int, field: str, value: str, message: str) -> None:
        self.failures.setdefault(row, invalid_value(field, value, message))

    def text(self, field: str) -> pa.StringArray:
        return casts.empty_as_null(self.lines.text(field))

    def cast(
        self,
        text: pa.StringArray,
        to: pa.DataType,
        field: str,
        path: str = "",
        rows: Sequence[int] | None = None,
    ) -> pa.Array:
        """Fail each row whose text is not of the type. `rows` says whose each text is."""
        column, inexact = casts.cast(text, to)
        valid = column.is_valid().to_pylist() if inexact else []
        for index in inexact:
            if valid[index]:
                self.rounded.add(path or field)
            else:
                message = f"{f'at {path} ' if path else ''}is not a valid {_TYPE_NAMES[to]}"
                self.fail(rows[index] if rows else index, field, text[index].as_py(), message)
        return column

    def values(self, field: str, *, by_key: bool = False) -> list[Values]:
        """By row. Each `data` is `Raw` JSON, or `by_key` has the `attributes` that are `Raw`."""
        if (field, by_key) not in self._parsed:
            self._parsed[field, by_key] = self._parse(field, by_key)
        return self._parsed[field, by_key]

    def _parse(self, field: str, by_key: bool) -> list[Values]:
        single = field == "unstruct_event"
        decode = _decoder(single, tuple(self.attributes.items()) if by_key else None)
        texts = self.lines.text(field).cast(pa.binary()).to_pylist()
        try:
            found = [decode(text).data if text else None for text in texts]
        except (ValueError, RecursionError):
            found = [self._parse_one(decode, row, field, text) for row, text in enumerate(texts)]
        if single:
            return [() if value is None else (value,) for value in found]
        return [values or () for values in found]

    def _parse_one(self, decode: Callable[[bytes], Any], row: int, field: str, text: bytes) -> Any:
        try:
            try:
                return decode(text).data if text else None
            except (ValueError, RecursionError):  # Half an emoji is mended on this round trip.
                return decode(jsontext.encode(jsontext.decode(text))).data
        except ValueError as error:
            self.fail(row, field, text.decode(), f"is not self-describing JSON ({error})")
            return None


@lru_cache(maxsize=4096)
def column_of(field: str, uri: str) -> str | None:
    """The column for a schema's values in `field`, or None if `uri` is not an Iglu URI."""
    prefix = field if field == "unstruct_event" else "contexts"
    return f"{prefix}_{key.column_suffix}" if (key := SchemaKey.parse(uri)) else None


@cache
def _decoder(
    single: bool, attributes: tuple[tuple[str, str], ...] | None
) -> Callable[[bytes], Any]:
    data: Any = Raw
    if attributes is not None:
        picked: Any = msgspec.defstruct(
            "Data",
            [(attribute, Raw, NULL) for _, attribute in attributes],
            rename={attribute: key for key, attribute in attributes},
            gc=False,
        )
        data = picked | list[Raw] | str | int | float | bool | None
    value: Any = msgspec.defstruct("Value", [("schema", str), ("data", data)], gc=False)
    inside = (value if single else list[value]) | None
    return msgspec.json.Decoder(msgspec.defstruct("Envelope", [("data", inside)], gc=False)).decode
