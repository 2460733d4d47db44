"""The lake column that a schema gets: its name, its type, and how versions share it."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import reduce
from typing import Any

from piste.iglu.resolver import Found, Resolver
from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey


class Scalar(Enum):
    STRING = "string"
    BOOLEAN = "boolean"
    INT32 = "int32"
    INT64 = "int64"
    DOUBLE = "double"
    DATE = "date"
    TIMESTAMP = "timestamp"
    JSON = "json"


@dataclass(frozen=True)
class Fixed:
    precision: int
    scale: int


@dataclass(frozen=True)
class Array:
    item: "Type"


@dataclass(frozen=True)
class Field:
    type: "Type"
    properties: tuple[str, ...]
    """The JSON properties whose names come out as this field's."""


@dataclass(frozen=True)
class Struct:
    fields: dict[str, Field]


Type = Scalar | Fixed | Array | Struct
EMPTY = Struct({})
MAX_NESTING = 16
"""Structs and lists below this depth are kept as JSON: Arrow cannot open a much deeper table."""


class BreakingChangeError(Exception):
    def __init__(self, path: str, old: Type, new: Type) -> None:
        super().__init__(f"{path} changes from {describe(old)} to {describe(new)}")
        self.path = path


def recovered_suffix(found: Found) -> str:
    """What follows the column's name for a version that cannot share it."""
    text = json.dumps(found.schema, sort_keys=True, separators=(",", ":"))
    java_hash = reduce(lambda code, char: (31 * code + ord(char)) & 0xFFFFFFFF, text, 0)
    return f"_recovered_{found.key.version.replace('-', '_')}_{java_hash:08x}"


def field_name(name: str) -> str:
    words = re.sub(r"(?<=[A-Z])(?=[A-Z][a-z])|(?<=[a-z0-9])(?=[A-Z])", "_", name)
    safe = re.sub(r"[^A-Za-z0-9_]", "_", words).lower()
    return safe if re.match("[a-z_]", safe) else f"_{safe}"


def describe(column: Type) -> str:
    if isinstance(column, Fixed):
        return f"decimal({column.precision},{column.scale})"
    return column.value if isinstance(column, Scalar) else type(column).__name__.lower()


def column_type(schema: Schema) -> Type:
    """The type for one version of a schema, which must be valid draft 4."""
    return _within(_type(schema) or Scalar.JSON, MAX_NESTING)


def merge(old: Type, new: Type, path: str = "$") -> Type:
    """The type that holds both. Raises `BreakingChangeError` if any field changes type."""
    if isinstance(old, Struct) and isinstance(new, Struct):
        fields = dict(old.fields)
        for name, field in new.fields.items():
            if name in fields:
                inner = merge(fields[name].type, field.type, f"{path}.{field.properties[0]}")
                field = Field(inner, field.properties)
            fields[name] = field
        return Struct(fields)
    if isinstance(old, Array) and isinstance(new, Array):
        return Array(merge(old.item, new.item, f"{path}[]"))
    if old != new:
        raise BreakingChangeError(path, old, new)
    return old


def merge_versions(versions: Iterable[Type]) -> Type | None:
    """Merge a model's versions in order, leaving out each one that breaks."""
    merged = None
    for version in versions:
        try:
            merged = merge(merged or version, version)
        except BreakingChangeError:
            continue
    return merged


def earlier_versions(resolver: Resolver, key: SchemaKey) -> Iterator[Found]:
    """The versions of the model before `key`, found by probing upward from M-0-0."""
    probe = key.at(0, 0)
    while probe < key:
        if isinstance(found := resolver.resolve(probe), Found):
            yield found
            probe = probe.at(probe.revision, probe.addition + 1)
        elif probe.addition:
            probe = probe.at(probe.revision + 1, 0)
        else:
            return


def _within(column: Type, depth: int) -> Type:
    if isinstance(column, Array):
        return Array(_within(column.item, depth - 1)) if depth else Scalar.JSON
    if isinstance(column, Struct):
        fields = column.fields.items()
        inner = ((name, Field(_within(f.type, depth - 1), f.properties)) for name, f in fields)
        return Struct(dict(inner)) if depth else Scalar.JSON
    return column


def _type(schema: Schema) -> Type | None:
    """None is for a schema that allows only null, and so fits any type."""
    if "$ref" in schema:
        return Scalar.JSON
    for keyword in ("oneOf", "anyOf"):
        if keyword in schema:
            base = {name: value for name, value in schema.items() if name != keyword}
            return _widest(_type(_overlay(base, branch)) for branch in schema[keyword])

    stated = schema.get("type", [])
    types = ({stated} if isinstance(stated, str) else set(stated)) - {"null"}
    if types == {"object"}:
        return _object(schema)
    if types == {"array"}:
        items = schema.get("items", {})
        item = _widest(map(_type, items)) if isinstance(items, list) else _type(items)
        return Array(item if item and item != EMPTY else Scalar.JSON)
    if types == {"string"}:
        formats = {"date-time": Scalar.TIMESTAMP, "date": Scalar.DATE}
        return formats.get(schema.get("format", ""), Scalar.STRING)
    if types == {"boolean"}:
        return Scalar.BOOLEAN
    if types in ({"integer"}, {"number"}):
        return _number(schema, whole=types == {"integer"})
    if types == {"integer", "number"}:
        return Scalar.DOUBLE
    if "enum" in schema:
        return _enum([value for value in schema["enum"] if not _is_null(value)])
    return None if stated and not types else Scalar.JSON


def _overlay(base: Schema, branch: Schema) -> Schema:
    own, added = base.get("properties", {}), branch.get("properties", {})
    properties = {name: own.get(name, {}) | added.get(name, {}) for name in own | added}
    return base | branch | {"properties": properties}


def _object(schema: Schema) -> Type:
    if not schema.get("properties"):
        return EMPTY if schema.get("additionalProperties") is False else Scalar.JSON
    fields: dict[str, Field] = {}
    for name, inner in sorted(schema["properties"].items()):
        if first := fields.get(field_name(name)):
            fields[field_name(name)] = Field(first.type, (*first.properties, name))
        elif (column := _type(inner) or Scalar.JSON) != EMPTY:
            fields[field_name(name)] = Field(column, (name,))
    return Struct(dict(sorted(fields.items())))


def _number(schema: Schema, *, whole: bool) -> Type:
    scale = 0 if whole else _scale(schema["multipleOf"]) if "multipleOf" in schema else None
    if scale is not None and "minimum" in schema and "maximum" in schema:
        return _exact([schema["minimum"], schema["maximum"]], scale)
    return Scalar.INT64 if scale == 0 else Scalar.DOUBLE


def _enum(values: list[Any]) -> Type | None:
    if not values:
        return None
    if all(type(value) in (int, float) for value in values):
        return _exact(values, max(map(_scale, values)))
    return Scalar.STRING if all(type(value) is str for value in values) else Scalar.JSON


def _is_null(value: Any) -> bool:
    """Python writes NaN and Infinity into JSON, and the validator takes them for null."""
    return value is None or (type(value) is float and not math.isfinite(value))


def _scale(number: float) -> int:
    return max(0, -int(Decimal(str(number)).normalize().as_tuple().exponent))


def _exact(bounds: list[float], scale: int) -> Type:
    for integer, limit in ((Scalar.INT32, 2**31), (Scalar.INT64, 2**63)):
        if not scale and -limit <= min(bounds) and max(bounds) < limit:
            return integer
    digits = max(Decimal(str(bound)).adjusted() + 1 for bound in bounds) + scale
    fits = (Fixed(size, scale) for size in (9, 18, 38) if max(digits, scale) <= size)
    return next(fits, Scalar.DOUBLE)


def _widest(alternatives: Iterable[Type | None]) -> Type | None:
    types = [alternative for alternative in alternatives if alternative]
    return reduce(_wider, types) if types else None


def _wider(one: Type, other: Type) -> Type:
    if isinstance(one, Struct) and isinstance(other, Struct):
        fields = one.fields | other.fields
        for name in one.fields.keys() & other.fields.keys():
            first, second = one.fields[name], other.fields[name]
            properties = tuple(sorted({*first.properties, *second.properties}))
            fields[name] = Field(_wider(first.type, second.type), properties)
        return Struct(dict(sorted(fields.items())))
    if isinstance(one, Array) and isinstance(other, Array):
        return Array(_wider(one.item, other.item))
    if one == other:
        return one
    for widest, members in (
        (Scalar.STRING, (Scalar.STRING, Scalar.DATE, Scalar.TIMESTAMP)),
        (Scalar.INT64, (Scalar.INT32, Scalar.INT64)),
    ):
        if one in members and other in members:
            return widest
    numbers = (Scalar.INT32, Scalar.INT64, Scalar.DOUBLE)
    numeric = all(isinstance(side, Fixed) or side in numbers for side in (one, other))
    return Scalar.DOUBLE if numeric else Scalar.JSON
