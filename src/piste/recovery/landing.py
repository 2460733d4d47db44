"""Puts replayed events in `events`, each once.

Invariants:
- An event commits together with its origin, in `replayed_from`. No origin lands twice, whatever
  a fix does to the event, and whether or not its failure was closed before a crash.
- An event that a fix or an erasure has edited takes the `event_key` of what its tracker sent, so a
  retry is its duplicate.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from piste.errors import PisteError
from piste.iglu.resolver import Resolver
from piste.lake import events, failures
from piste.lake.atomic import Lines
from piste.lake.keys import KeyIndex
from piste.lake.location import Lake
from piste.lake.placement import Versions
from piste.lake.privacy.gate import Gate
from piste.lake.privacy.guard import Guard
from piste.lake.table import Table
from piste.recovery.counters import OFFERED, STREAM
from piste.streams import Progress

ORIGIN = "replayed_from"


class Passed(NamedTuple):
    origin: str
    line: bytes
    sent_key: str | None
    edited: bool
    bad_row: str


class Landing:
    def __init__(
        self, lake: Lake, resolver: Resolver, window: timedelta | None, guard: Guard
    ) -> None:
        self._guard = guard
        self._versions = Versions(resolver)
        self._events = Gate(Table(lake, events.LAYOUT), "event_key", window)
        self._origins = KeyIndex(self._events.table, ORIGIN, window)
        self.offered = self._events.table.counter(OFFERED)

    def landed_origins(self, origins: Sequence[str]) -> set[str]:
        self._events.table.refresh()
        self.offered = self._events.table.counter(OFFERED)
        return self._origins.known(origins) if ORIGIN in self._events.table.schema.names else set()

    def landed_keys(self, keys: Sequence[str | None]) -> set[str]:
        self._events.table.refresh()
        return self._events.index.known([key for key in keys if key])

    def land(self, passed: Sequence[Passed]) -> int:
        """Takes events that `landed_origins` has just cleared. Returns how many were new."""
        lines = Lines([one.line for one in passed])
        assert not lines.damaged
        keys = lines.event_keys()
        known = self.landed_keys(keys)
        blanked = self._blanked(passed, keys)
        for position, one in enumerate(passed):
            is_edited = one.edited or position in blanked
            if is_edited and one.sent_key and keys[position] not in known:
                keys[position] = one.sent_key

        def rows(schema: pa.Schema) -> pa.Table:
            if self._events.table.counter(OFFERED) != self.offered:
                raise PisteError("Another replay is writing to this lake. Try again after it.")
            origins = pa.array([one.origin for one in passed], pa.string())
            return events.event_rows(lines, self._versions, schema).append_column(ORIGIN, origins)

        erased = partial(self._guard.erased_events, self._events.table, lines)
        new = self._events.admit(keys, rows, Progress(STREAM, self.offered + len(keys)), erased)
        self.offered += len(keys)
        return new

    def close(self) -> None:
        self._events.index.close()
        self._origins.close()

    def _blanked(self, passed: Sequence[Passed], keys: Sequence[str]) -> set[int]:
        """The positions of the failures that have lost a mention since they got their keys."""
        if not self._guard.erased(self._events.table):
            return set()
        changed = [at for at, one in enumerate(passed) if one.sent_key not in (None, keys[at])]
        rows = failures.describe([passed[at].bad_row.encode() for at in changed])[1]
        pairs = zip(changed, rows, strict=True)
        return {at for at, row in pairs if row.get("event_key") != passed[at].sent_key}
