"""JSON Schema draft 4 as Snowplow applies it, with reports in Snowplow's shape."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

import jsonschema_rs

from piste.model import jsontext
from piste.model.event import UUID_PATTERN

Schema = dict[str, Any]

_UUID_CHECK = {"pattern": f"^{UUID_PATTERN}$"}
_SPACED = "date-time-with-a-space"
_DATE_TIME_CHECK = {"anyOf": [{"format": "date-time"}, {"format": _SPACED}]}
_MAX_REPORTS = 20
_FULLY_REPORTED_BYTES = 20_000
_FULLY_REPORTED_DEPTH = 6

# Only look-around and back-references backtrack; other patterns match in linear time. A search
# that backtracks may rescan its text at each step, so both steps and text are bounded.
BACKTRACKS = re.compile(r"(?<!\\)(?:\\\\)*(?:\(\?<?[=!]|\(\?>|\\[1-9k])")
_PATTERN_OPTIONS = jsonschema_rs.FancyRegexOptions(backtrack_limit=20_000)
_SHORT_ENOUGH = {"maxLength": 8192}
_TOO_LONG = {"minLength": _SHORT_ENOUGH["maxLength"] + 1}

HOLDS_SCHEMAS_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependencies")
HOLDS_SCHEMAS = (
    "items",
    "additionalItems",
    "additionalProperties",
    "not",
    "allOf",
    "anyOf",
    "oneOf",
)

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    str: "string",
    list: "array",
    dict: "object",
}
# Worded without the offending value, so that failures of one cause read the same.
_MESSAGES = {
    "maxLength": "may only be {limit} characters long",
    "minLength": "must be at least {limit} characters long",
    "maximum": "must have a maximum value of {limit}",
    "minimum": "must have a minimum value of {limit}",
    "exclusiveMaximum": "must be less than {limit}",
    "exclusiveMinimum": "must be greater than {limit}",
    "maxItems": "there must be a maximum of {limit} items in the array",
    "minItems": "there must be a minimum of {limit} items in the array",
    "maxProperties": "may only have a maximum of {limit} properties",
    "minProperties": "should have a minimum of {limit} properties",
    "multipleOf": "must be multiple of {multiple_of}",
    "pattern": "does not match the regex pattern {pattern}",
    "format": "is not a valid {format}",
    "uniqueItems": "the items in the array must be unique",
}
_UNDECLARED = "is not defined in the schema and the schema does not allow additional properties"


class InvalidSchemaError(Exception):
    def __init__(self, path: str, message: str) -> None:
        super().__init__(f"{path}: {message}")
        self.path, self.message = path, message


class Validator:
    is_valid: Callable[[Any], bool]

    def __init__(self, schema: Schema) -> None:
        """Raises `InvalidSchemaError` if the schema is not draft 4 or a `$ref` leads nowhere."""
        body = {key: value for key, value in schema.items() if key != "$schema"}
        try:
            self._compiled = jsonschema_rs.Draft4Validator(
                _adapt(body),
                validate_formats=True,
                formats=_FORMATS,
                retriever=_allow_anything,
                pattern_options=_PATTERN_OPTIONS,
            )
        except jsonschema_rs.ValidationError as error:
            raise InvalidSchemaError(_path(error.instance_path), error.message) from error
        except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
            raise InvalidSchemaError("$", str(error)) from error
        self.is_valid = self._compiled.is_valid

    def reports(self, data: Any) -> list[dict[str, Any]]:
        """Why `data` is invalid, as a bad row's `dataReports`."""
        every = (report for error in self._errors(data) for report in _report(error))
        return list(islice(every, _MAX_REPORTS))

    def _errors(self, data: Any) -> Iterator[jsonschema_rs.ValidationError]:
        # The library builds every error before it yields one. That takes gigabytes for a large
        # value, and under a recursive schema its time can double with each level.
        small = len(jsontext.encode(data)) <= _FULLY_REPORTED_BYTES
        if small and jsontext.is_shallow(data, _FULLY_REPORTED_DEPTH):
            yield from self._compiled.iter_errors(data)
            return
        try:
            self._compiled.validate(data)
        except jsonschema_rs.ValidationError as first:
            yield first


def _allow_anything(uri: str) -> Schema:
    """Stands in for every remote `$ref`: a schema must never make us open a URL or a file."""
    if not uri.startswith(("http://", "https://")):
        raise ValueError("only a $ref within the schema can be followed")
    return {}


def _date_time(text: str) -> bool:
    """Snowplow also takes a space for the T."""
    return _RFC_3339.is_valid(text.replace(" ", "T", 1))


_RFC_3339 = jsonschema_rs.Draft4Validator({"format": "date-time"}, validate_formats=True)
_FORMATS: dict[str, Callable[[str], bool]] = {_SPACED: _date_time}


def _adapt(schema: Any) -> Any:
    """Rewrite what Snowplow's validator adds to draft 4 into plain draft 4."""
    if isinstance(schema, list):
        return [_adapt(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    adapted = dict(schema)
    for keyword, value in schema.items():
        if keyword in HOLDS_SCHEMAS:
            adapted[keyword] = _adapt(value)
        elif keyword in HOLDS_SCHEMAS_BY_NAME and isinstance(value, dict):
            adapted[keyword] = {name: _adapt(inner) for name, inner in value.items()}
        elif isinstance(value, dict):  # A `$ref` may lead under any name.
            adapted[keyword] = _adapt(value)
    if schema.get("format") == "uuid" and isinstance(schema.get("allOf", []), list):
        # As a pattern, it is checked without a call back into Python.
        adapted["allOf"] = [*adapted.get("allOf", []), _UUID_CHECK]
    if schema.get("format") == "date-time" and isinstance(schema.get("allOf", []), list):
        # So that only the rare spelling calls back into Python.
        del adapted["format"]
        adapted["allOf"] = [*adapted.get("allOf", []), _DATE_TIME_CHECK]
    if isinstance(by_pattern := adapted.get("patternProperties"), dict):
        adapted["patternProperties"] = {_from_java(name): it for name, it in by_pattern.items()}
    if isinstance(schema.get("pattern"), str):
        adapted["pattern"] = _from_java(schema["pattern"])
    if BACKTRACKS.search(str(schema.get("pattern"))) and isinstance(schema.get("allOf", []), list):
        guarded = {"anyOf": [_TOO_LONG, {"pattern": adapted.pop("pattern")}]}
        adapted["allOf"] = [*adapted.get("allOf", []), _SHORT_ENOUGH | guarded]
    if re.match("https?://(?!json-schema.org/draft-04/)", str(schema.get("$ref"))):
        # The stand-in document is empty, so a pointer into it would lead nowhere.
        adapted["$ref"] = re.sub("#/.*", "", schema["$ref"])
    if schema.get("nullable") is True:
        if isinstance(schema.get("type"), str):
            adapted["type"] = [schema["type"]]
        for keyword, null in (("type", "null"), ("enum", None)):
            if isinstance(allowed := adapted.get(keyword), list) and null not in allowed:
                adapted[keyword] = [*allowed, null]
    return adapted


def _from_java(pattern: str) -> str:
    """Respell two common Java idioms that ECMAScript refuses: `[\\w-.]` and a leading `(?i)`."""
    escaped = re.sub(r"(\\[wds])-(?!\])|\\.", lambda it: rf"{it[1]}\-" if it[1] else it[0], pattern)
    return re.sub(r"^\(\?([ims]+)\)(.*)", r"(?\1:\2)", escaped, flags=re.DOTALL)


def _report(error: jsonschema_rs.ValidationError) -> Iterator[dict[str, Any]]:
    path, keyword, details = _path(error.instance_path), error.kind.name, error.kind.as_dict()

    def report(subject: str, text: str, *targets: object) -> dict[str, Any]:
        message = f"{subject}: {text}"
        return {
            "message": message,
            "path": path,
            "keyword": keyword,
            "targets": [*map(str, targets)],
        }

    if details == _UUID_CHECK:
        keyword, details = "format", {"format": "uuid"}
    branches = getattr(error.kind, "context", [])
    if _is_length_guard(branches):
        yield from _report(branches[1][0])
    elif any(cause.kind.as_dict() == {"format": _SPACED} for it in branches for cause in it):
        yield from _report(branches[0][0])
    elif keyword == "pattern" and "error" in details:
        yield report(path, "takes too many steps to match against the regex pattern")
    elif keyword == "required":
        name = details["property"]
        yield report(f"{path}.{name}", "is missing but it is required", name)
    elif keyword == "additionalProperties":
        for name in details["unexpected"]:
            yield report(f"{path}.{name}", _UNDECLARED, name)
    elif keyword == "type":
        found, expected = _TYPE_NAMES.get(type(error.instance)), " or ".join(details["types"])
        yield report(path, f"{found} found, {expected} expected", found, expected)
    elif keyword == "enum":
        options = (
            x if isinstance(x, str) else json.dumps(x, default=str) for x in details["options"]
        )
        listed = f"[{', '.join(options)}]"
        yield report(path, f"does not have a value in the enumeration {listed}", listed)
    elif keyword in _MESSAGES:
        yield report(path, _MESSAGES[keyword].format(**details), *details.values())
    else:
        yield report(path, f"does not satisfy the schema's {keyword} rule")


def _is_length_guard(branches: list[list[jsonschema_rs.ValidationError]]) -> bool:
    first = [cause.kind for cause in branches[0]] if len(branches) == 2 else []
    return {kind.name: kind.as_dict().get("limit") for kind in first} == _TOO_LONG


def _path(steps: Sequence[str | int]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
