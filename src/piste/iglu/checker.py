"""Validates self-describing JSON, with problems in the shape that bad rows give them."""

import re
import time
from collections.abc import Callable
from typing import Any

from piste.iglu.resolver import NOT_FOUND_SECONDS, Missing, Resolver
from piste.iglu.validator import InvalidSchemaError
from piste.model.bad_row import Json
from piste.model.schema_key import SchemaKey


class ViolationError(Exception):
    def __init__(self, message: Json) -> None:
        self.message = message


def key_of(value: Any) -> SchemaKey:
    """The schema that a self-describing value names. Raises `ViolationError` for other JSON."""
    if type(value) is not dict or type(uri := value.get("schema")) is not str:
        error = "INVALID_SCHEMA"
    elif (key := SchemaKey.parse(uri)) is None:
        named = re.fullmatch(r"iglu:[\w.-]+/[\w-]+/[\w-]+/[^/]*", uri)
        error = "INVALID_SCHEMAVER" if named else "INVALID_IGLUURI"
    elif "data" not in value:
        error = "INVALID_DATA_PAYLOAD"
    else:
        return key
    raise ViolationError({"json": value, "error": error})


def require_model(value: Any, criterion: str) -> None:
    """Raise `ViolationError` unless `value` is self-describing and matches, say, `…/1-0-*`."""
    uri = value.get("schema") if type(value) is dict and "data" in value else None
    if type(uri) is not str or not uri.startswith(criterion[:-1]):
        raise ViolationError({"schemaKey": key_of(value).uri, "schemaCriterion": criterion})


class Checker:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._recent: dict[str, tuple[str, Callable[[Any], bool]]] = {}
        self._recent_until = 0.0

    def refresh(self) -> None:
        """Call between batches, to notice changed schemas without a look at the clock per event."""
        if time.monotonic() > self._recent_until:
            self._recent.clear()
            self._recent_until = time.monotonic() + NOT_FOUND_SECONDS

    def check(self, uri: str, data: Any) -> str:
        """Return the URI of the schema that accepted `data`, or raise `ViolationError`.

        It differs from `uri` if that schema has been superseded.
        """
        recent = self._recent.get(uri)
        if recent and recent[1](data):
            return recent[0]
        return self._resolve_and_check(uri, data)

    def _resolve_and_check(self, uri: str, data: Any) -> str:
        named = key_of({"schema": uri, "data": data})
        found = self._resolver.resolve_latest(named)
        error: Json
        if isinstance(found, Missing):
            error = {"error": "ResolutionError", "lookupHistory": found.history}
        elif isinstance(validator := found.validator, InvalidSchemaError):
            issue = {"path": validator.path, "message": validator.message}
            error = {"error": "ValidationError", "schemaIssues": [issue]}
        else:
            self._recent[uri] = (found.key.uri, validator.is_valid)
            if not (reports := validator.reports(data)):
                return found.key.uri
            error = {"error": "ValidationError", "dataReports": reports}
            if found.key != named:
                error["supersededBy"] = found.key.version
        raise ViolationError({"schemaKey": named.uri, "error": error})
