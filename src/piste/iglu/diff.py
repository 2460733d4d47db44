"""What changed between two versions of a schema, and which part of the version must go up.

An addition keeps all earlier data valid. A revision may refuse some of it. A new model refuses
all of it, or cannot share its column. A change that is not known to be harmless is a revision.
"""

import json
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from piste.iglu.described import body_of
from piste.iglu.findings import Steps, pointer_to, types_of
from piste.iglu.history import column_break, next_model
from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey

_NOTES = ("title", "description", "default", "examples", "$comment")
_LOWER_BOUNDS = ("minimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "maxLength", "maxItems", "maxProperties")
_ANYTHING_IF_ABSENT = ("items", "additionalItems", "additionalProperties")
_STRICT_IF_TRUE = ("uniqueItems", "exclusiveMinimum", "exclusiveMaximum")
# Without these, their neighbours apply to more, so removing one can refuse data.
_SHIELDS = ("patternProperties", "$ref", "nullable")
_ABSENT: Any = object()


class Bump(IntEnum):
    ADDITION = 1
    REVISION = 2
    MODEL = 3

    def after(self, key: SchemaKey) -> SchemaKey:
        if self is Bump.MODEL:
            return next_model([key])
        if self is Bump.REVISION:
            return key.at(key.revision + 1, 0)
        return key.at(key.revision, key.addition + 1)


class Change(NamedTuple):
    bump: Bump
    place: str
    text: str


def diff(old: Schema, new: Schema) -> list[Change]:
    """Both must be valid draft 4."""
    changes = [*_compare(body_of(old), body_of(new), ())]
    if broken := column_break(new, [old]):
        text = str(broken).removeprefix(broken.path)
        changes.append(Change(Bump.MODEL, broken.path, f"its lake column{text}"))
    return changes


def _compare(old: Schema, new: Schema, at: Steps) -> Iterator[Change]:
    yield from _properties(old, new, at)
    yield from _required(old, new, at)
    for keyword in old | new:
        before, after = old.get(keyword, _ABSENT), new.get(keyword, _ABSENT)
        if keyword in ("properties", "required") or _same(keyword, before, after):
            continue
        if keyword in _ANYTHING_IF_ABSENT and isinstance(before, dict) and isinstance(after, dict):
            yield from _compare(before, after, (*at, keyword))
        else:
            bump = Bump.ADDITION if _loosens(keyword, old, new) else Bump.REVISION
            yield Change(bump, pointer_to(at), f"{keyword}: {_show(before)} -> {_show(after)}")


def _properties(old: Schema, new: Schema, at: Steps) -> Iterator[Change]:
    before, after = old.get("properties", {}), new.get("properties", {})
    for name in before | after:
        steps = (*at, "properties", name)
        place = pointer_to(steps)
        if name in before and name in after:
            yield from _compare(before[name], after[name], steps)
        elif name in after and _is_closed(old):
            yield Change(Bump.ADDITION, place, "added")
        elif name in after:
            yield Change(Bump.REVISION, place, "added, where any value was allowed before")
        elif _is_closed(new):
            bump = Bump.MODEL if name in old.get("required", []) else Bump.REVISION
            yield Change(bump, place, "removed, and no longer allowed")
        else:
            free = new.get("additionalProperties", True) in (True, {})
            yield Change(Bump.ADDITION if free else Bump.REVISION, place, "removed")


def _required(old: Schema, new: Schema, at: Steps) -> Iterator[Change]:
    before, after = set(old.get("required", [])), set(new.get("required", []))
    for name in sorted(before ^ after):
        place = pointer_to((*at, "properties", name))
        if name in before:
            yield Change(Bump.ADDITION, place, "no longer required")
        else:
            declared = name in old.get("properties", {})
            yield Change(Bump.REVISION if declared else Bump.MODEL, place, "now required")


def _loosens(keyword: str, old: Schema, new: Schema) -> bool:
    if keyword in _NOTES:
        return True
    if keyword not in new:
        return keyword not in _SHIELDS
    after = new[keyword]
    if keyword in _ANYTHING_IF_ABSENT:
        return after in (True, {}) or old.get(keyword) is False
    if keyword in _STRICT_IF_TRUE:
        return not after
    if keyword not in old:
        return False
    before = old[keyword]
    if keyword == "type":
        allowed = types_of(new) | ({"integer"} if "number" in types_of(new) else set())
        return types_of(old) <= allowed
    if keyword == "enum":
        return _members(before) <= _members(after)
    if keyword == "definitions":
        return all(_same(keyword, before[name], after.get(name, _ABSENT)) for name in before)
    if keyword in _LOWER_BOUNDS:
        return bool(after <= before)
    return keyword in _UPPER_BOUNDS and bool(after >= before)


def _is_closed(schema: Schema) -> bool:
    return schema.get("additionalProperties") is False and "patternProperties" not in schema


def _same(keyword: str, before: Any, after: Any) -> bool:
    if keyword in ("type", "enum"):
        return _members(before) == _members(after)
    return _show(before) == _show(after)


def _members(value: Any) -> set[str]:
    return set(map(_show, value if isinstance(value, list) else [value]))


def _show(value: Any) -> str:
    """Also used to compare, because to Python `true` equals `1`."""
    return "none" if value is _ABSENT else json.dumps(value, sort_keys=True, ensure_ascii=False)
