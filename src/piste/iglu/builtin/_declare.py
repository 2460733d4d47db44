"""Shorthand for writing JSON Schemas. Every function returns plain JSON data."""

from typing import Any

Schema = dict[str, Any]
Schemas = dict[str, Schema]

SNOWPLOW = "com.snowplowanalytics.snowplow"

# Part of the format: it marks a schema as self-describing and is never fetched.
_META = "http://iglucentral.com/schemas/com.snowplowanalytics.self-desc/schema/jsonschema/1-0-0#"

UINT16 = 2**16 - 1
INT32 = 2**31 - 1
INT64 = 2**63 - 1

BOOLEAN: Schema = {"type": "boolean"}
TEXT: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
NUMBER: Schema = {"type": "number"}
UUID: Schema = {"type": "string", "format": "uuid"}
URI: Schema = {"type": "string", "format": "uri"}
TIMESTAMP: Schema = {"type": "string", "format": "date-time"}


class Required(dict[str, Any]):
    """Marks a field of `record` or `extend` as one that must be present."""


def text(longest: int, **keywords: Any) -> Schema:
    return {"type": "string", "maxLength": longest, **keywords}


def integer(low: int, high: int) -> Schema:
    return {"type": "integer", "minimum": low, "maximum": high}


def number(low: int, high: int) -> Schema:
    return {"type": "number", "minimum": low, "maximum": high}


def enum(words: str) -> Schema:
    """One of the space-separated words, with no declared type."""
    return {"enum": words.split()}


def choice(words: str) -> Schema:
    """One of the space-separated words, declared as a string."""
    return TEXT | enum(words)


def array(items: Schema, **keywords: Any) -> Schema:
    return {"type": "array", "items": items, **keywords}


def nullable(field: Schema) -> Schema:
    widened = field | {"type": [field["type"], "null"]}
    if "enum" in field:
        widened["enum"] = [*field["enum"], None]
    return widened


def record(**fields: Schema) -> Schema:
    """An object with these fields and no others."""
    return extend({"type": "object", "properties": {}, "additionalProperties": False}, **fields)


def extend(base: Schema, /, **fields: Schema) -> Schema:
    """Add or replace fields. A replaced field is required only if it is marked again."""
    properties = base["properties"] | {name: dict(field) for name, field in fields.items()}
    required = [name for name in base.get("required", ()) if name not in fields]
    required += [name for name, field in fields.items() if isinstance(field, Required)]
    extended = base | {"properties": properties, "required": required}
    if not required:
        del extended["required"]  # Draft 4 forbids an empty list.
    return extended


def family(vendor: str, name: str, description: str, versions: dict[str, Schema]) -> Schemas:
    """Self-describing schemas by URI, one for each version's body."""
    return {
        f"iglu:{vendor}/{name}/jsonschema/{version}": {
            "$schema": _META,
            "self": {"vendor": vendor, "name": name, "format": "jsonschema", "version": version},
            "description": description,
            **body,
        }
        for version, body in versions.items()
    }


def single(vendor: str, name: str, description: str, body: Schema) -> Schemas:
    """A family that has only version 1-0-0."""
    return family(vendor, name, description, {"1-0-0": body})
