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


class Checker:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._recent: dict[str, tuple[SchemaKey, Callable[[Any], bool]]] = {}
        self._recent_until = 0.0

    def refresh(self) -> None:
        """Call between batches, to notice changed schemas without a look at the clock per event."""
        if time.monotonic() > self._recent_until:
            self._recent.clear()
            self._recent_until = time.monotonic() + NOT_FOUND_SECONDS

    def check(self, value: Any) -> SchemaKey:
        """Return the key of the schema that accepted `value`, or raise `ViolationError`."""
        try:
            key, is_valid = self._recent[value["schema"]]
            if is_valid(value["data"]):
                return key
        except (KeyError, TypeError):
            pass
        return self._resolve_and_check(value)

    def _resolve_and_check(self, value: Any) -> SchemaKey:
        named = key_of(value)
        found = self._resolver.resolve_latest(named)
        error: Json
        if isinstance(found, Missing):
            error = {"error": "ResolutionError", "lookupHistory": found.history}
        elif isinstance(validator := found.validator, InvalidSchemaError):
            issue = {"path": validator.path, "message": validator.message}
            error = {"error": "ValidationError", "schemaIssues": [issue]}
        else:
            self._recent[named.uri] = (found.key, validator.is_valid)
            if not (reports := validator.reports(value["data"])):
                return found.key
            error = {"error": "ValidationError", "dataReports": reports}
            if found.key != named:
                error["supersededBy"] = found.key.version
        raise ViolationError({"schemaKey": named.uri, "error": error})
