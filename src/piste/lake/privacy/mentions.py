"""Blanks an erased id where someone else's event holds it: in an entity, a URL or a cookie.

Only ids that nothing equals by chance are followed, or erasing the user `42` or `checkout` would
spoil everybody's data. A blank keeps its id's length and punctuation, so that it still fits the
schema of an event that has yet to be enriched.
"""

import re
from base64 import b64decode, urlsafe_b64encode
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus, unquote, unquote_plus

import pyarrow as pa
import pyarrow.compute as pc

from piste.lake.privacy.erasures import Erased, Id

_DISTINCTIVE = re.compile(r"\S+@\S+\.\S+|\d{15,}|(?=.*\d)(?=.*\D)\S{12,}")
# Escaped too, as in JSON, a URL or a cookie.
_SEPARATOR = re.compile(
    r"""(\\[\\nrt]|[\x00-\x20;,=&?#/"'\\<>()\[\]{}]"""
    r"|(?i:%(?:0[9AD]|2[0236-9CF]|3[B-F]|5[B-D]|7[BD])))"
)
_WORDS = [
    re.compile(r".+"),
    re.compile(r"(?<![\w.+%-])[\w.+%-]{1,192}(?:@|%40)[\w-]+(?:\.[\w-]+)+"),
    re.compile(r"(?:(?<=%3[Aa])|(?<![\w%-]))[\w-]{12,}"),
]
# Some JSON encoders escape `<`, `&` or `+`, which need none.
_NEEDLESS_ESCAPE = re.compile(r"(?<!\\)\\++u00(?!22|5[Cc])([2-7][0-9A-Fa-f])")
_WHOLE_TEXT = re.compile(r"\A\S{12,255}\Z")
_SHORTEST = len("a@b.cc")
_OPENS_JSON = "e[wy]"  # How `{` starts in base64.
_BASE64 = re.compile(rf"{_OPENS_JSON}(?<![\w+/%-]..)[\w+/%-]{{18,}}=*", re.ASCII)
_MOST_ENCODINGS = 3
_MOST_CLUES = 200
_KEPT_COLUMNS = ("event_id", "event_key", "replayed_from", "delivery")


def is_distinctive(value: str) -> bool:
    """An email address, 15 digits, or 12 characters with some digits and no space."""
    return _DISTINCTIVE.fullmatch(value) is not None


def digests_of(erased: Erased, ids: Collection[tuple[Id, str]]) -> frozenset[str]:
    """What to remember of some ids, so that their erasure can be finished without them."""
    digests = {erased.digest(*one) for one in ids}
    if forms := erased.forms:  # The pseudonym of the user `42` is also that of any masked `42`.
        plain = (form for one in ids if not is_distinctive(one[1]) for form in forms(*one))
        digests.update(map(erased.sparing, filter(is_distinctive, plain)))
    return frozenset(digests)


class Mentions:
    """Each method returns its argument if there was nothing to blank."""

    def __init__(self, erased: Erased, ids: Collection[str], *, are_all: bool = True) -> None:
        """`ids` are those known in the clear. Knowing them all saves hashing every word."""
        self._erased = erased
        self._word = lru_cache(maxsize=1 << 14)(self._blanked_word)
        is_few = len(ids) <= _MOST_CLUES
        self._clues = {*map(_clue, filter(is_distinctive, ids))}
        self._punctuated = _punctuated(ids) if is_few else []
        if not (is_few and are_all):
            self._clues = {""}
            self._punctuated.append(_WHOLE_TEXT)

    def __bool__(self) -> bool:
        return bool(self._clues)

    def text(self, text: str, depth: int = _MOST_ENCODINGS) -> str:
        if len(text) < _SHORTEST or not self._has_clue(text, depth):
            return text
        new = plain = _NEEDLESS_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
        if depth:
            new = _BASE64.sub(lambda found: self._encoded(found[0], depth - 1), new)
        for pattern in self._punctuated:
            new = pattern.sub(self._blank_if_erased, new)
        parts = _SEPARATOR.split(new)
        new = "".join(part if len(part) < _SHORTEST else self._word(part, depth) for part in parts)
        return text if new == plain else new

    def record(self, record: bytes, depth: int = _MOST_ENCODINGS) -> bytes:
        text = record.decode(errors="surrogateescape")
        new = self.text(text, depth)
        return record if new is text else new.encode(errors="surrogateescape")

    def json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if not (isinstance(value, dict | list) and self and self._has_clue(repr(value))):
            return value
        if isinstance(value, dict):
            new: Any = {name: self.json(inner) for name, inner in value.items()}
        else:
            new = [*map(self.json, value)]
        return value if new == value else new

    def columns(self, schema: pa.Schema) -> list[str]:
        """Those of a table in which to look."""
        holding = (f for f in schema if f.type == pa.string() or pa.types.is_nested(f.type))
        return [field.name for field in holding if field.name not in _KEPT_COLUMNS]

    def among(self, rows: pa.Table) -> pa.Array:
        """Which rows have one."""
        columns = (rows[name].combine_chunks() for name in self.columns(rows.schema))
        found = set().union(*map(self._positions, columns))
        return pc.is_in(pa.arange(0, len(rows)), pa.array(found, pa.int64()))

    def blanked(self, rows: pa.Table, matched: pa.ChunkedArray) -> pa.Table:
        for name in self.columns(rows.schema) if pc.any(matched).as_py() else ():
            column = self._blanked(pa.concat_arrays(rows[name].chunks))
            rows = rows.set_column(rows.schema.get_field_index(name), rows.field(name), column)
        return rows

    def _has_clue(self, text: str, depth: int = _MOST_ENCODINGS) -> bool:
        if any(map(text.lower().__contains__, self._clues)):
            return True
        inner = map(_decoded, _BASE64.findall(text) if depth and self else ())
        return any(self._has_clue(one.decode("latin-1"), depth - 1) for one in inner)

    def _positions(self, column: pa.Array) -> set[int]:
        if column.null_count == len(column):
            return set()
        if pa.types.is_struct(column.type):
            return set().union(*map(self._positions, column.flatten()))
        if pa.types.is_list(column.type):
            inner = pa.array(self._positions(column.flatten()), pa.int64())
            return set(column.value_parent_indices().take(inner).to_pylist())
        if column.type != pa.string():
            return set()
        distinct, clues = column.unique(), "|".join([*self._clues, rf"\b{_OPENS_JSON}\S{{18}}"])
        likely = distinct.filter(pc.match_substring_regex(distinct, clues, ignore_case=True))
        if not (found := [text for text in likely.to_pylist() if self.text(text) is not text]):
            return set()
        return set(pc.indices_nonzero(pc.is_in(column, pa.array(found))).to_pylist())

    def _blanked(self, column: pa.Array) -> pa.Array:
        if not self._positions(column):
            return column
        if pa.types.is_struct(column.type):
            fields = [*map(self._blanked, column.flatten())]
            return pa.StructArray.from_arrays(fields, type=column.type, mask=column.is_null())
        if pa.types.is_list(column.type):
            items = self._blanked(column.values)
            return pa.ListArray.from_arrays(
                column.offsets, items, column.type, mask=column.is_null()
            )
        return pa.array(map(self.json, column.to_pylist()), pa.string())

    def _encoded(self, text: str, depth: int) -> str:
        new = self.record(old := _decoded(text), depth)
        return text if new is old else urlsafe_b64encode(new).decode().rstrip("=")

    def _blanked_word(self, word: str, depth: int) -> str:
        for pattern in _WORDS:
            word = pattern.sub(self._blank_if_erased, word)
        if depth and "%" in word:  # As in a URL within a URL.
            new = self.text(inner := unquote_plus(word), depth - 1)
            return word if new is inner else quote_plus(new, errors="replace")
        return word

    def _blank_if_erased(self, found: re.Match[str]) -> str:
        value, erased = unquote(found[0]), self._erased
        is_erased = is_distinctive(value) and any(erased.holds(kind, value) for kind in Id)
        if not is_erased or erased.sparing(value) in erased.digests:
            return found[0]
        digit = "1" if value.isdigit() else "0"  # No number in JSON starts with a zero.
        return re.sub(r"(%[0-7].)|%..|\w", lambda part: part[1] or digit, found[0])


def _punctuated(ids: Collection[str]) -> list[re.Pattern[str]]:
    """For ids that no word spans. By its hash alone, one is found only as a whole text."""
    odd = [it for it in ids if is_distinctive(it) and not any(w.fullmatch(it) for w in _WORDS[1:])]
    spellings = "|".join("".join(map(_plain_or_escaped, value)) for value in odd)
    whole = rf"(?i)(?:(?<=%[0-9A-F]{{2}})|(?<![\w.+%-]))(?:{spellings})(?![\w-]|\.\w)"
    return [re.compile(whole)] if odd else []


def _plain_or_escaped(character: str) -> str:
    escaped = "".join(f"%{byte:02X}" for byte in character.encode(errors="replace"))
    return f"(?:{re.escape(character)}|{escaped})"


def _decoded(text: str) -> bytes:
    with suppress(ValueError):
        return b64decode(unquote(text).replace("-", "+").replace("_", "/") + "==")
    return b""


def _clue(value: str) -> str:
    """A part of an id that stands in every spelling of it."""
    parts: list[str] = re.findall("[a-z0-9]+", value.lower().partition("@")[0])
    return max(parts, key=len, default="")
