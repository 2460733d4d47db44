"""Whether validation and the loader can apply a valid draft 4 schema, and in bounded time."""

import re
import time
from collections.abc import Iterator
from math import prod
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from piste.iglu.findings import Finding, Level, Steps, children, pointer_to, walk
from piste.iglu.validator import BACKTRACKS, InvalidSchemaError, Schema, Validator

FORCEABLE = ("remoteRef", "backtrackingName", "backtrackingRef")
"""Errors that Iglu Server lets through, so an old history may have them."""

_MAX_EXPANSION = 10_000
_MAX_COLUMN_WORK = 200_000
_COMPILE_SECONDS = 1.0
_ALTERNATIVES = ("oneOf", "anyOf")
_SAME_VALUE = (*_ALTERNATIVES, "allOf", "not", "dependencies")
_DRAFT_4 = "http://json-schema.org/draft-04/schema"

META_SCHEMA = jsonschema_rs.Draft4Validator({"$ref": f"{_DRAFT_4}#"}, validate_formats=False)


class _EndlessError(Exception):
    pass


class _Document:
    def __init__(self, body: Schema) -> None:
        self._body = body
        self.schemas = dict(walk(body))
        self._by_id = {it["id"]: steps for steps, it in self.schemas.items() if "id" in it}
        self.outlying: set[Steps] = set()
        """Schemas that only a `$ref` leads to, such as those under `$defs`."""
        waiting = [*self.schemas.values()]
        while waiting:
            found = self._locate(waiting.pop().get("$ref"))
            if found and found[0] not in self.schemas and META_SCHEMA.is_valid(found[1]):
                more = dict(walk(found[1], at=found[0]))
                self.outlying |= more.keys() - self.schemas.keys()
                self.schemas |= more
                waiting += more.values()

    def follow(self, target: object) -> Schema | None:
        """The valid schema that a local `$ref` names, by pointer or by `id`."""
        found = self._locate(target)
        return self.schemas.get(found[0]) if found else None

    def _locate(self, target: object) -> tuple[Steps, Any] | None:
        if not isinstance(target, str):
            return None
        document, _, fragment = target.partition("#")
        own_id = self._body.get("id", "").partition("#")[0]
        if document not in ("", own_id) or fragment[:1] not in ("", "/"):
            named = self._by_id.get(target)
            return None if named is None else (named, self.schemas[named])
        steps: Steps = ()
        found: Any = self._body
        for part in unquote(fragment).split("/")[1:]:
            is_index = isinstance(found, list) and re.fullmatch("[0-9]{1,9}", part)
            step = int(part) if is_index else part.replace("~1", "/").replace("~0", "~")
            try:
                steps, found = (*steps, step), found[step]
            except (LookupError, TypeError):
                return None
        return steps, found


def check_usable(body: Schema) -> list[Finding]:
    document = _Document(body)
    findings = [*_patterns(document), *_references(document)]
    if all(finding.check in FORCEABLE for finding in findings):
        findings += _as_a_whole(body)
    return findings


def _error(check: str, steps: Steps, message: str) -> Finding:
    return Finding(Level.ERROR, check, pointer_to(steps), message)


def _patterns(document: _Document) -> Iterator[Finding]:
    deadline = time.thread_time() + _COMPILE_SECONDS
    for steps, schema in document.schemas.items():
        uses: list[tuple[Steps, str, Schema]] = []
        for pattern in schema.get("patternProperties", {}):
            place = (*steps, "patternProperties", pattern)
            uses.append((place, pattern, {"patternProperties": {pattern: {}}}))
            if BACKTRACKS.search(pattern):
                problem = "A long name could stall look-around or a back-reference; do without"
                yield _error("backtrackingName", place, problem)
        if pattern := schema.get("pattern"):
            uses.append(((*steps, "pattern"), pattern, {"pattern": pattern}))
            if steps in document.outlying and BACKTRACKS.search(pattern):
                problem = "A long string could stall this pattern here; move it into definitions"
                yield _error("backtrackingRef", (*steps, "pattern"), problem)
        for place, pattern, alone in uses:
            try:
                Validator(alone)
            except InvalidSchemaError:
                problem = f"{pattern} is not an ECMAScript regular expression, or is too large"
                yield _error("regex", place, problem)
            if time.thread_time() > deadline:
                problem = "The patterns take too long to compile; use smaller repeat counts"
                yield _error("regex", place, problem)
                return


def _references(document: _Document) -> Iterator[Finding]:
    sizes: dict[int, int | None] = {}
    for steps, schema in document.schemas.items():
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
        elif document.follow(target) is None:
            problem = f"{target} leads to no valid schema; point to one here, as in #/definitions/x"
            yield _error("ref", place, problem)
        else:
            try:
                _expansion(document, schema, sizes)
            except (_EndlessError, RecursionError):
                problem = f"{target} loops, or expands to over {_MAX_EXPANSION} schemas"
                yield _error("ref", place, problem)
                return


def _expansion(document: _Document, schema: Schema, sizes: dict[int, int | None]) -> int:
    """How many schemas one value is checked against. In `sizes`, None marks work in progress."""
    if id(schema) not in sizes:
        sizes[id(schema)] = None
        parts = [inner for _, inner in children(schema, _SAME_VALUE)]
        if (target := document.follow(schema.get("$ref"))) is not None:
            parts.append(target)
        sizes[id(schema)] = 1 + sum(_expansion(document, part, sizes) for part in parts)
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
