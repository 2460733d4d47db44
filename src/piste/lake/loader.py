"""Puts each enriched event in `events` and each bad row in `failures`, once."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from threading import Event

import pyarrow as pa

from piste.iglu.resolver import Resolver
from piste.lake import events, failures, shares
from piste.lake.arrival import Arrival
from piste.lake.keys import KeyIndex
from piste.lake.location import Lake
from piste.lake.once import Elsewhere
from piste.lake.placement import Versions
from piste.lake.privacy.erasures import Erased
from piste.lake.privacy.gate import Gate
from piste.lake.privacy.guard import Guard
from piste.lake.privacy.sealing import without_excerpt
from piste.lake.resolution import resolve
from piste.lake.table import Table
from piste.model.erased import ERASED
from piste.streams import Progress, Stream
from piste.streams.consume import Subscription, consume
from piste.workers import Workers

GROUP = "loader"

_BATCH_BYTES = 16 << 20
_COMMIT_EVERY_SECONDS = 1.0


class Loader:
    def __init__(
        self,
        lake: Lake,
        resolver: Resolver,
        window: timedelta | None,
        workers: Workers[shares.Share] | None = None,
    ) -> None:
        """Drop duplicates of rows loaded within `window`, or with None, of any row."""
        self._versions, self._workers = Versions(resolver), workers
        self._events = Gate(Table(lake, events.LAYOUT), "event_key", window)
        self._failures = Gate(Table(lake, failures.LAYOUT), "failure_id", window)
        self._failed_events = KeyIndex(self._failures.table, "event_key", window)
        self.guard = Guard(self._failures.table)
        self.may_be_masking = False
        """Whether enrich runs elsewhere, and so may have masks that it has not yet spoken of."""

    def load_events(self, records: Sequence[bytes], progress: Progress | None = None) -> int:
        """Load TSV lines, damaged ones into `failures`. Returns how many events were new."""
        return self.load_arrival(self._receive(records), progress)

    def prepare(self, records: Sequence[bytes]) -> Arrival:
        """All of `load_events` that another thread may do while this one commits."""
        arrival = self._receive(records)
        if not arrival.is_too_wide:
            arrival.rows(self._events.table.schema)
        return arrival

    def load_arrival(self, arrival: Arrival, progress: Progress | None = None) -> int:
        if arrival.bad_rows:
            self.load_failures(arrival.bad_rows)
        erased = partial(self.guard.erased_events, self._events.table, arrival.lines)
        rows = Elsewhere(arrival.write_in_parts) if arrival.is_too_wide else arrival.rows
        return self._admit(arrival.keys, rows, progress, lambda: arrival.erased | erased())

    def load_keyed(
        self, keys: Sequence[str], rows: Elsewhere, find: Callable[[Erased], list[int]]
    ) -> tuple[int, int]:
        """Like `load_events`, given only the keys. `find` gives the rows of erased people.

        Returns how many were new, and how many were those people's.
        """
        refused: list[int] = []

        def barred() -> list[int]:
            erased = self.guard.erased(self._events.table)
            refused[:] = find(erased) if erased else []
            return refused

        return self._admit(keys, rows, None, barred), len(refused)

    def _receive(self, records: Sequence[bytes]) -> Arrival:
        return Arrival(records, self._versions, self._events.table.schema, self._workers)

    def _admit(
        self,
        keys: Sequence[str],
        rows: Callable[[pa.Schema], pa.Table] | Elsewhere,
        progress: Progress | None,
        barred: Callable[[], Collection[int]],
    ) -> int:
        added = self._events.admit(keys, rows, progress, barred)
        # Duplicates too: a crash may have come between their commit and this step.
        self._failures.table.refresh()
        if landed := self._failed_events.known(keys):
            resolve(self._failures.table, landed)
        return added

    def load_failures(self, records: Sequence[bytes], progress: Progress | None = None) -> int:
        """Load bad rows. Returns how many were new."""
        ids, rows = failures.describe(records)
        if any(row.get("masked") for row in rows):
            self.guard.start_sealing()
        self._events.table.refresh()
        landed = self._events.index.known([row["event_key"] for row in rows if "event_key" in row])
        for row in rows:
            if row.get("event_key") in landed:
                row["resolved_at"] = datetime.now(UTC)

        def stored(_: pa.Schema) -> pa.Table:
            unsure = self.may_be_masking and not self.guard.seals
            return failures.failure_rows(
                [*map(without_excerpt if unsure else self.guard.stored, rows)]
            )

        erased = partial(self.guard.erased_failures, rows)
        marked = {position for position, record in enumerate(records) if record == ERASED}
        return self._failures.admit(ids, stored, progress, lambda: marked | erased())

    def close(self) -> None:
        for index in (self._events.index, self._failures.index, self._failed_events):
            index.close()


def run(loader: Loader, enriched: Stream, bad: Stream, stop: Event) -> None:
    """Load both streams until `stop` is set and they are drained."""
    subscriptions = [
        Subscription(enriched, lambda b: loader.load_events(b.records, b.progress), _BATCH_BYTES),
        Subscription(bad, lambda b: loader.load_failures(b.records, b.progress), _BATCH_BYTES // 2),
    ]
    consume(GROUP, subscriptions, stop, pace=_COMMIT_EVERY_SECONDS)
