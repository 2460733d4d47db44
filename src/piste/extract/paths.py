"""Follows a path through each row's JSON. Values stay as text until cast, so no digit is lost."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate, chain
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from piste.extract.batch import NULL, Batch, Values, column_of
from piste.extract.selection import Path, Step
from piste.lake import casts

_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_list = msgspec.json.Decoder(list[Raw]).decode
_decode_string = msgspec.json.Decoder(str).decode
_NULL_JSON, _NO_TEXT = pa.scalar("null"), pa.scalar(None, pa.string())
_WITH_OFFSET = re.compile(r"(.+:\d\d)(\.\d+)?([+-]\d\d(?::?\d\d)?)")


def first_key(path: Path) -> str | None:
    key = path.steps[0] if path.steps else None
    return key if isinstance(key, str) else None


def follow(batch: Batch, path: Path, to: pa.DataType, name: str) -> pa.Array:
    hits, steps = _first_step(batch, path)
    count, field = len(batch.lines), path.fields[0]
    if not path.gives_list:
        if steps:
            hits = [(row, value) for row, start in hits for value in _walk(start, steps)]
        firsts = [NULL] * count
        for row, value in reversed(hits):
            firsts[row] = value
        return batch.cast(_as_text(firsts, to), to, field, name)

    lists: list[list[Raw]] = [[] for _ in range(count)]
    for row, start in hits:
        if path.which is ... or not lists[row]:
            lists[row] += _walk(start, steps)
    rows = [row for row, values in enumerate(lists) for _ in values]
    items = batch.cast(_as_text([*chain.from_iterable(lists)], to), to, field, name, rows)
    offsets = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
    absent = pa.array([not values for values in lists], pa.bool_())
    return pa.ListArray.from_arrays(offsets, items, mask=absent)


def _first_step(batch: Batch, path: Path) -> tuple[list[tuple[int, Raw]], Sequence[Step]]:
    """Where the path has got to in each value, with its row, and the steps that remain."""
    key = first_key(path)
    attribute = None if key is None else batch.attributes.get(key)
    rows = enumerate(_candidates(batch, path, by_key=attribute is not None))
    if attribute:
        return [
            (row, found)
            for row, values in rows
            for value in values
            if (found := getattr(value.data, attribute, NULL)) is not NULL and found != NULL
        ], path.steps[1:]
    if path.part == "schema":
        encode = msgspec.json.encode
        return [(row, Raw(encode(value.schema))) for row, values in rows for value in values], ()
    hits = [(row, value.data) for row, values in rows for value in values if value.data != NULL]
    return hits, path.steps


def _candidates(batch: Batch, path: Path, *, by_key: bool) -> list[Values]:
    by_field = [batch.values(field, by_key=by_key) for field in path.fields]
    rows = by_field[0]
    if column := path.schema_column:
        field = path.fields[0]
        rows = [
            [value for value in chain(*parts) if column_of(field, value.schema) == column]
            for parts in zip(*by_field, strict=True)
        ]
    if isinstance(path.which, int):
        rows = [_at(values, path.which) for values in rows]
    return rows


def _walk(start: Raw, steps: Sequence[Step]) -> list[Raw]:
    values = [start]
    for step in steps:
        values = [inner for value in values for inner in _step(value, step) if inner != NULL]
    return values


def _step(value: Raw, step: Step) -> Sequence[Raw]:
    try:
        if isinstance(step, str):
            return (_decode_object(value).get(step, NULL),)
        items = _decode_list(value)
    except msgspec.ValidationError:  # Another kind of value, which has no such part.
        return ()
    return _at(items, step) if isinstance(step, int) else items


def _at(items: Sequence[Any], index: int) -> Sequence[Any]:
    return (items[index],) if -len(items) <= index < len(items) else ()


def _as_text(values: list[Raw], to: pa.DataType) -> pa.StringArray:
    """A string without its quotes, null as null, and anything else as its JSON."""
    if not values:
        return pa.array([], pa.string())
    # No value holds a tab, since all came from one TSV field.
    joined = b"\t".join(values)
    jsons = pc.split_pattern(pa.array([joined], pa.binary()).view(pa.string()), "\t").values
    texts = pc.if_else(pc.equal(jsons, _NULL_JSON), _NO_TEXT, pc.ascii_trim(jsons, '"'))
    if b"\\" in joined:
        escaped = pc.and_(pc.starts_with(jsons, '"'), pc.match_substring(jsons, "\\"))
        plain = [*map(_decode_string, jsons.filter(escaped).to_pylist())]
        texts = pc.replace_with_mask(texts, escaped, pa.array(plain, pa.string()))
    if to == casts.INSTANT:
        return pa.array([text and _in_utc(text) for text in texts.to_pylist()], pa.string())
    return texts


def _in_utc(text: str) -> str:
    """Without its zone, as TSV spells a time."""
    if text[-1] in "Zz":
        return text[:-1]
    if match := _WITH_OFFSET.fullmatch(text):
        with suppress(ValueError, OverflowError):
            instant = datetime.fromisoformat(match[1] + match[3]).astimezone(UTC)
            return instant.replace(tzinfo=None).isoformat() + (match[2] or "")
    return text
