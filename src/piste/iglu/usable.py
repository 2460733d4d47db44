"""Whether validation and the loader can apply a valid draft 4 schema, and in bounded time."""

import re
import time
from collections.abc import Iterator
from math import prod
from typing import Any
from urllib.parse import unquote

from piste.iglu.findings import Finding, Level, Steps, children, pointer_to, walk
from piste.iglu.validator import BACKTRACKS, InvalidSchemaError, Schema, Validator

FORCEABLE = ("remoteRef", "backtrackingName")
"""Errors that Iglu Server lets through, so an old history may have them."""

_MAX_EXPANSION = 10_000
_MAX_COLUMN_WORK = 200_000
_COMPILE_SECONDS = 1.0
_ALTERNATIVES = ("oneOf", "anyOf")
_SAME_VALUE = (*_ALTERNATIVES, "allOf", "not", "dependencies")
_DRAFT_4 = "http://json-schema.org/draft-04/schema"


class _EndlessError(Exception):
    pass


def check_usable(body: Schema) -> list[Finding]:
    findings = [*_patterns(body), *_references(body)]
    if all(finding.check in FORCEABLE for finding in findings):
        findings += _as_a_whole(body)
    return findings


def _error(check: str, steps: Steps, message: str) -> Finding:
    return Finding(Level.ERROR, check, pointer_to(steps), message)


def _patterns(body: Schema) -> Iterator[Finding]:
    deadline = time.thread_time() + _COMPILE_SECONDS
    for steps, schema in walk(body):
        patterns: list[tuple[Steps, str]] = []
        for pattern in schema.get("patternProperties", {}):
            patterns.append((("patternProperties", pattern), pattern))
            if BACKTRACKS.search(pattern):
                problem = "A long name could stall look-around or a back-reference; do without"
                yield _error("backtrackingName", (*steps, "patternProperties", pattern), problem)
        if "pattern" in schema:
            patterns.append((("pattern",), schema["pattern"]))
        for place, pattern in patterns:
            try:
                Validator({"pattern": pattern})
            except InvalidSchemaError:
                problem = f"The regular expression {pattern} is malformed, or too large to compile"
                yield _error("regex", steps + place, problem)
            if time.thread_time() > deadline:
                problem = "The patterns take too long to compile; use smaller repeat counts"
                yield _error("regex", steps + place, problem)
                return


def _references(body: Schema) -> Iterator[Finding]:
    sizes: dict[int, int | None] = {}
    for steps, schema in walk(body):
        if "$ref" not in schema:
            continue
        target, place = schema["$ref"], (*steps, "$ref")
        if not isinstance(target, str):
            yield _error("ref", place, "A $ref must be a string")
        elif target.partition("#")[0] == _DRAFT_4:
            continue
        elif target.startswith(("http://", "https://")):
            problem = f"{target} is never fetched, so it allows anything; copy it into definitions"
            yield _error("remoteRef", place, problem)
        elif _follow(body, target) is None:
            problem = f"{target} leads to no schema; point within this one, as in #/definitions/x"
            yield _error("ref", place, problem)
        else:
            try:
                _expansion(body, schema, sizes)
            except (_EndlessError, RecursionError):
                problem = f"{target} loops, or expands to over {_MAX_EXPANSION} schemas"
                yield _error("ref", place, problem)
                return


def _follow(body: Schema, target: object) -> Schema | None:
    """The schema that a local `$ref` names, by pointer or by `id`."""
    if not isinstance(target, str):
        return None
    document, _, fragment = target.partition("#")
    if document not in ("", body.get("id", "").partition("#")[0]) or fragment[:1] not in ("", "/"):
        return next((schema for _, schema in walk(body) if schema.get("id") == target), None)
    found: Any = body
    for step in unquote(fragment).split("/")[1:]:
        if isinstance(found, list) and re.fullmatch("[0-9]{1,9}", step) and int(step) < len(found):
            found = found[int(step)]
        elif isinstance(found, dict):
            found = found.get(step.replace("~1", "/").replace("~0", "~"))
        else:
            return None
    return found if isinstance(found, dict) else None


def _expansion(body: Schema, schema: Schema, sizes: dict[int, int | None]) -> int:
    """How many schemas one value is checked against. In `sizes`, None marks work in progress."""
    if id(schema) not in sizes:
        sizes[id(schema)] = None
        parts = [inner for _, inner in children(schema, _SAME_VALUE)]
        if (target := _follow(body, schema.get("$ref"))) is not None:
            parts.append(target)
        sizes[id(schema)] = 1 + sum(_expansion(body, part, sizes) for part in parts)
    size = sizes[id(schema)]
    if size is None or size > _MAX_EXPANSION:
        raise _EndlessError
    return size


def _as_a_whole(body: Schema) -> Iterator[Finding]:
    if prod(_column_work(body)) > _MAX_COLUMN_WORK:
        yield _error("complexity", (), "oneOf and anyOf multiply too often; nest fewer of them")
        return
    try:
        Validator(body)
    except InvalidSchemaError as error:
        yield _error("syntax", (), f"Validation cannot use this schema: {error}")


def _column_work(schema: Schema) -> tuple[int, int]:
    """Combinations of alternatives, and fields in each: a column's type looks at them all."""
    combinations = 1
    fields = 1 + sum(
        prod(_column_work(inner)) for _, inner in children(schema, ("properties", "items"))
    )
    for keyword in _ALTERNATIVES:
        if branches := [_column_work(branch) for branch in schema.get(keyword, [])]:
            combinations *= sum(count for count, _ in branches)
            fields += max(size for _, size in branches)
    return combinations, fields
