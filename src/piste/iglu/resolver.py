"""Asks each source in turn for a schema, and remembers the answers."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from piste.iglu.sources import Source, UnreachableError
from piste.iglu.validator import InvalidSchemaError, Schema, Validator
from piste.model import clock
from piste.model.schema_key import SchemaKey

log = logging.getLogger(__name__)

NOT_FOUND_SECONDS = 1.0
"""Short, so that a schema added to a folder takes effect at once."""
_MAX_REMEMBERED = 10_000
_QUIET_SECONDS = 60.0


@dataclass
class Found:
    key: SchemaKey
    schema: Schema

    @cached_property
    def validator(self) -> Validator | InvalidSchemaError:
        try:
            return Validator(self.schema)
        except InvalidSchemaError as error:
            return error


@dataclass(frozen=True)
class Missing:
    history: list[dict[str, Any]]
    """What each source said, as a bad row's `lookupHistory`."""

    @property
    def unreachable(self) -> bool:
        return any(lookup["errors"][0]["error"] != "NotFound" for lookup in self.history)


class Resolver:
    def __init__(self, sources: Sequence[tuple[Source, Sequence[str]]], ttl: float) -> None:
        """Take sources in order, each with the vendor prefixes for which it goes first."""
        self.unanswered = 0
        """How often a schema has been missing because a source was down."""
        self._sources = sources
        self._ttl = ttl
        self._answers: dict[SchemaKey, tuple[float, Found | Missing]] = {}
        self._last_warning, self._quiet_until = "", 0.0

    def resolve(self, key: SchemaKey) -> Found | Missing:
        answer = self._remembered(key)
        self.unanswered += isinstance(answer, Missing) and answer.unreachable
        return answer

    def _remembered(self, key: SchemaKey) -> Found | Missing:
        expires, previous = self._answers.get(key, (0.0, None))
        if previous and time.monotonic() < expires:
            return previous
        answer = self._ask(key)
        if isinstance(previous, Found) and (isinstance(answer, Missing) or answer == previous):
            # A schema that has worked keeps working through an outage.
            answer = previous
        if isinstance(answer, Missing) and answer.unreachable and not previous:
            self._warn(key, _outages(answer))
        if len(self._answers) >= _MAX_REMEMBERED:
            self._forget_missing()
        lifetime = self._ttl if isinstance(answer, Found) else NOT_FOUND_SECONDS
        self._answers[key] = (time.monotonic() + lifetime, answer)
        return answer

    def resolve_latest(self, key: SchemaKey) -> Found | Missing:
        """The schema to validate with: the one that supersedes `key`, if there is one."""
        answer = self.resolve(key)
        if isinstance(answer, Found) and (version := answer.schema.get("$supersededBy")):
            newer = SchemaKey.parse(f"iglu:{key.vendor}/{key.name}/{key.format}/{version}")
            if newer and newer > key:
                return self.resolve(newer)
        return answer

    def _ask(self, key: SchemaKey) -> Found | Missing:
        history = []
        ranked = sorted(self._sources, key=lambda pair: not key.vendor.startswith(tuple(pair[1])))
        for source, _ in ranked:
            try:
                if (schema := source.fetch(key)) is not None:
                    return Found(key, schema)
                error = {"error": "NotFound"}
            except UnreachableError as outage:
                error = {"error": "RepoFailure", "message": str(outage)[-256:]}
            history.append(
                {
                    "repository": source.name,
                    "errors": [error],
                    "attempts": 1,
                    "lastAttempt": clock.to_iso(clock.now()),
                }
            )
        return Missing(history)

    def _warn(self, key: SchemaKey, outages: str) -> None:
        if outages != self._last_warning or time.monotonic() > self._quiet_until:
            self._last_warning, self._quiet_until = outages, time.monotonic() + _QUIET_SECONDS
            log.warning("Cannot fetch %s: %s", key.uri, outages)

    def _forget_missing(self) -> None:
        # From a copy, since an import resolves on two threads.
        found = [item for item in self._answers.copy().items() if isinstance(item[1][1], Found)]
        self._answers = dict(found[-_MAX_REMEMBERED // 2 :])


def _outages(answer: Missing) -> str:
    return "; ".join(
        f"{lookup['repository']}: {lookup['errors'][0]['message']}"
        for lookup in answer.history
        if "message" in lookup["errors"][0]
    )
