"""Everything that can be said about one self-describing schema, without its other versions."""

from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from piste.iglu import described
from piste.iglu.described import META, SUPERSEDES
from piste.iglu.findings import EVERYWHERE, Finding, Level, pointer_to, walk
from piste.iglu.linters import run_linters
from piste.iglu.usable import META_SCHEMA, check_usable
from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey

UNKNOWN_KEYWORD = "unknownKeyword"

_KNOWN_KEYWORDS = {
    *EVERYWHERE,
    *("id", "title", "description", "default", "type", "enum", "format", "pattern", "required"),
    *("minimum", "maximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
} - {"dependencies"}
_UNKNOWN_TO_SNOWPLOW = ("$ref", "dependencies", "exclusiveMinimum", "exclusiveMaximum")
_TYPES = "array, boolean, integer, null, number, object and string"
_GOOD_SELF = {"vendor": "com.acme", "name": "add_item", "format": "jsonschema", "version": "1-0-0"}


def lint(document: Any) -> list[Finding]:
    """All findings, the gravest first. Pass fractions as floats, as the loader reads them."""
    if not isinstance(document, dict):
        return [_syntax_error("/", "Cannot extract JSON Schema: it must be a JSON object")]
    body = described.body_of(document)
    # The other checks rely on each keyword having a value of the right shape.
    findings = [*_draft_4(body)] or [*check_usable(body), *_keywords(body), *run_linters(body)]
    return sorted([*_labels(document), *findings], key=lambda it: [*Level].index(it.level))


def is_sound(body: Schema) -> bool:
    """Whether a schema is valid draft 4, and so can be compared with another."""
    return META_SCHEMA.is_valid(body)


def _syntax_error(pointer: str, message: str) -> Finding:
    return Finding(Level.ERROR, "syntax", pointer, message)


def _labels(document: Schema) -> Iterator[Finding]:
    if document.get("$schema") != META:
        yield Finding(Level.ERROR, "schemaUri", "/", f"$schema must be {META}")
    if "self" not in document:
        yield _syntax_error("/", "JSON Schema is not self-describing: add self")
    elif (key := described.key_in(document)) is None:
        yield _syntax_error("/self", _self_fault(document["self"]))
    elif not _are_versions(key, document.get(SUPERSEDES, [])):
        yield _syntax_error(f"/{SUPERSEDES}", 'Give a list of versions, such as ["1-0-0"]')


def _self_fault(label: Any) -> str:
    for part, example in _GOOD_SELF.items() if isinstance(label, dict) else ():
        if not described.key_in({"self": _GOOD_SELF | {part: label.get(part)}}):
            limit = f"with no spaces and at most {described.MAX_NAME_LENGTH} characters"
            rule = "which is the first version" if part == "version" else limit
            return f'self needs a {part} such as "{example}", {rule}'
    return "self must be an object that holds only vendor, name, format and version"


def _are_versions(key: SchemaKey, listed: object) -> bool:
    return isinstance(listed, list) and all(described.with_version(key, item) for item in listed)


def _draft_4(body: Schema) -> Iterator[Finding]:
    for error in map(_innermost, META_SCHEMA.iter_errors(body)):
        yield _syntax_error(pointer_to(error.instance_path), _explained(error))


def _explained(error: jsonschema_rs.ValidationError) -> str:
    """Adds the cure for the habits that people bring from other drafts."""
    steps, value = error.instance_path, error.instance
    if "type" in steps[-2:] and error.kind.name in ("anyOf", "enum"):
        if value is None:
            return 'null is a type only in quotes; write "null"'
        return f"{value} is not a type; the types are {_TYPES}"
    match steps[-1:], value:
        case ["required"], bool():
            return f"{error.message}; list the required names beside properties, not in each one"
        case ["exclusiveMinimum" | "exclusiveMaximum"], int() | float():
            return f"{error.message}; in draft 4 it is true, beside the minimum or maximum"
    return error.message


def _innermost(error: jsonschema_rs.ValidationError) -> jsonschema_rs.ValidationError:
    """Draft 4 allows `items` and others in two shapes. The fault is in the one that got further."""
    branches = getattr(error.kind, "context", [])
    causes = [error, *(_innermost(cause) for branch in branches for cause in branch)]
    return max(causes, key=lambda cause: len(cause.instance_path))


def _keywords(body: Schema) -> Iterator[Finding]:
    for steps, schema in walk(body):
        for keyword in schema:
            if keyword in _UNKNOWN_TO_SNOWPLOW:
                message = f"{keyword} is validated, but Snowplow's loaders take no account of it"
            elif keyword not in _KNOWN_KEYWORDS:
                message = f"{keyword} is not a draft 4 keyword; check its spelling and place"
            else:
                continue
            yield Finding(Level.WARNING, UNKNOWN_KEYWORD, pointer_to(steps), message)
