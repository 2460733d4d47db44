"""igluctl's named checks. Each looks at one subschema, which is known to be valid draft 4."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from piste.iglu.findings import Finding, Level, pointer_to, types_of, walk
from piste.iglu.validator import Schema

_DESCENT = (
    "properties",
    "patternProperties",
    "additionalProperties",
    "items",
    "additionalItems",
    "oneOf",
)
_NUMERIC = {"integer", "number"}
_FORMATS = ("date-time", "date", "email", "hostname", "ipv4", "ipv6", "uri", "uuid")
_LONGEST_VARCHAR = 65_535

Linter = Callable[[Schema], Iterator[str]]


def _ordered(lower: str, upper: str, schema: Schema) -> Iterator[str]:
    if lower in schema and upper in schema and schema[lower] > schema[upper]:
        yield f"{lower} {schema[lower]} is above {upper} {schema[upper]}, so nothing is valid"


def _belong_to(types: set[str], keywords: str, schema: Schema) -> Iterator[str]:
    stated = types_of(schema)
    misplaced = [keyword for keyword in keywords.split() if keyword in schema]
    if misplaced and stated and not stated & types:
        yield (
            f"{', '.join(misplaced)} cannot apply to type {' or '.join(sorted(stated))}; "
            "remove it, or correct the type"
        )


def _required_exist(schema: Schema) -> Iterator[str]:
    if schema.get("additionalProperties") is False and "patternProperties" not in schema:
        for name in schema.get("required", []):
            if name not in schema.get("properties", {}):
                yield f"{name} is required but not allowed; add it to properties"


def _root_object(schema: Schema) -> Iterator[str]:
    if "object" not in types_of(schema) or "properties" not in schema:
        yield "The root should have type object and properties, or it gets no typed column"


def _number_bounds(schema: Schema) -> Iterator[str]:
    if types_of(schema) & _NUMERIC and not {"minimum", "maximum"} <= schema.keys():
        yield "A number should have a minimum and a maximum"


def _string_length(schema: Schema) -> Iterator[str]:
    bounded = "maxLength" in schema or "enum" in schema or schema.get("format") in _FORMATS
    if "string" in types_of(schema) and not bounded:
        yield "A string should have a maxLength, an enum or a known format"


def _string_length_range(schema: Schema) -> Iterator[str]:
    if "string" in types_of(schema) and schema.get("maxLength", 0) > _LONGEST_VARCHAR:
        yield f"maxLength is above {_LONGEST_VARCHAR}, which some warehouses cannot hold"


def _known_format(schema: Schema) -> Iterator[str]:
    if "format" in schema and schema["format"] not in _FORMATS:
        yield f"The format {schema['format']} is not one of {', '.join(_FORMATS)}"


def _names_without(pattern: str, advice: str, schema: Schema) -> Iterator[str]:
    for name in schema.get("properties", {}):
        if re.search(pattern, name, re.ASCII):
            yield f"For BigQuery, the name {name} should {advice}"


def _optional_null(schema: Schema) -> Iterator[str]:
    if "required" in schema:
        required = set(schema["required"])
        for name, inner in schema.get("properties", {}).items():
            nullable = "null" in types_of(inner) or None in inner.get("enum", [])
            if name not in required and not nullable:
                yield f"{name} is optional, so it should allow null"


def _description(schema: Schema) -> Iterator[str]:
    if "description" not in schema:
        yield "Add a description"


_ERRORS: dict[str, Linter] = {
    "numericMinimumMaximum": partial(_ordered, "minimum", "maximum"),
    "stringMinMaxLength": partial(_ordered, "minLength", "maxLength"),
    "arrayMinMaxItems": partial(_ordered, "minItems", "maxItems"),
    "numericProperties": partial(_belong_to, _NUMERIC, "multipleOf minimum maximum"),
    "stringProperties": partial(_belong_to, {"string"}, "minLength maxLength pattern format"),
    "arrayProperties": partial(_belong_to, {"array"}, "items additionalItems minItems maxItems"),
    "objectProperties": partial(
        _belong_to, {"object"}, "properties additionalProperties required patternProperties"
    ),
    "requiredPropertiesExist": _required_exist,
}
_WARNINGS: dict[str, Linter] = {
    "rootObject": _root_object,
    "numericMinMax": _number_bounds,
    "stringLength": _string_length,
    "stringMaxLengthRange": _string_length_range,
    "unknownFormats": _known_format,
    "bqDisallowedCharacters": partial(_names_without, r"\W", "hold only letters, digits and _"),
    "bqIllegalStart": partial(_names_without, r"^[^A-Za-z_]", "start with a letter or _"),
}
_HINTS: dict[str, Linter] = {"optionalNull": _optional_null, "description": _description}
_BY_LEVEL = {Level.ERROR: _ERRORS, Level.WARNING: _WARNINGS, Level.INFO: _HINTS}

ADVICE = (*_WARNINGS, *_HINTS)
"""The names of the checks that never stop a schema from being published."""


def run_linters(body: Schema) -> Iterator[Finding]:
    for steps, schema in walk(body, _DESCENT):
        for level, linters in _BY_LEVEL.items():
            for name, linter in linters.items():
                if not (steps and linter is _root_object):
                    for message in linter(schema):
                        yield Finding(level, name, pointer_to(steps), message)
