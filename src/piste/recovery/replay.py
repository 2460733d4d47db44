"""Sends open failures through enrich again, and records what became of each."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta

from duckdb import DuckDBPyConnection

from piste.enrich.pipeline import Enricher
from piste.iglu.resolver import Resolver
from piste.lake import failures
from piste.lake.location import Lake
from piste.recovery.attempt import Access, Attempt, Failure, attempt, foresee_retries
from piste.recovery.counters import SETTLED
from piste.recovery.fix import Fix
from piste.recovery.landing import Landing, Passed
from piste.recovery.report import Report
from piste.recovery.settlement import Settlement

OnProgress = Callable[[Report], object]

_FETCH_ROWS = 128
_BATCH_BYTES = 32 << 20


def batches(lake: DuckDBPyConnection, condition: str) -> Iterator[list[Failure]]:
    """The rows of `failures` that meet a condition, a bounded batch at a time."""
    lake.execute("SET threads = 1")  # More would read far ahead of enrich.
    rows = lake.sql(f"SELECT {', '.join(Failure._fields)} FROM failures WHERE {condition}")
    batch: list[Failure] = []
    size = 0
    for fetched in rows.to_arrow_reader(_FETCH_ROWS):
        batch += map(Failure, *(column.to_pylist() for column in fetched.columns))
        if (size := size + fetched.nbytes) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def dry_run(
    chosen: Iterable[list[Failure]],
    enricher: Enricher,
    fix: Fix | None,
    access: Access,
    report: Report,
    on_progress: OnProgress | None = None,
) -> None:
    for batch in chosen:
        for one in attempt(batch, enricher, fix, access):
            report.count(one)
        if on_progress:
            on_progress(report)


class Replay:
    def __init__(self, enricher: Enricher, landing: Landing, settlement: Settlement) -> None:
        self._enricher = enricher
        self._landing = landing
        self._settlement = settlement
        self.access = Access(settlement.guard.key_if_any(), enricher.masks)

    @classmethod
    @contextmanager
    def open(
        cls,
        lake: Lake,
        enricher: Enricher,
        resolver: Resolver,
        window: timedelta | None = None,
    ) -> Iterator["Replay"]:
        """Wait for any other replay. Duplicates are sought within `window`, or in all history."""
        with lake.turn("replay"), ExitStack() as stack:
            settlement = stack.enter_context(closing(Settlement(lake, window)))
            if enricher.masks:
                settlement.guard.start_sealing()
            landing = stack.enter_context(
                closing(Landing(lake, resolver, window, settlement.guard))
            )
            replay = cls(enricher, landing, settlement)
            replay._finish_interrupted()
            yield replay

    def run(
        self,
        chosen: Iterable[list[Failure]],
        fix: Fix | None,
        report: Report,
        on_progress: OnProgress | None = None,
    ) -> None:
        for batch in chosen:
            self._replay(attempt(batch, self._enricher, fix, self.access), report)
            if self._settlement.is_full:
                self._settlement.commit(self._landing.offered)
            if on_progress:
                on_progress(report)
        self._settlement.commit(self._landing.offered)

    def _replay(self, attempts: list[Attempt], report: Report) -> None:
        origins = [result.origin for one in attempts for result in one.results]
        landed = self._landing.landed_origins(origins)
        foresee_retries(attempts, self._enricher)
        keys = [key for one in attempts for key in (one.sent_key, one.retry_key)]
        retried = self._landing.landed_keys(keys)
        passed, split = [], []
        for one in attempts:
            failure, sent_key, results = one.failure, one.retry_key or one.sent_key, one.results
            was_retried = sent_key in retried or one.sent_key in retried
            due = [r for r in results if r.origin not in landed and not was_retried]
            if len(due) < len(results):  # What is in `events` has passed, whatever it does now.
                waiting = set(due)
                one.results = [r if r in waiting else r._replace(passed=True) for r in results]
            report.count(one)
            if one.fails_again:
                self._note_cause(one)
            elif not one.skipped:
                self._settlement.resolve(failure.failure_id, failure.failure_tstamp)
                for origin, good, record in due:
                    if good:
                        passed.append(Passed(origin, record, sent_key, one.edited, one.unsealed))
                    else:
                        split.append((failure.failure_id, record))
        if passed:
            report.landed += self._landing.land(passed)
        self._split(split)

    def _note_cause(self, one: Attempt) -> None:
        columns, failure = one.with_newest_cause(self._settlement.guard.stored), one.failure
        named = (name for name in failures.CAUSE_COLUMNS if name in Failure._fields)
        if any(columns[name] != getattr(failure, name) for name in named):
            self._settlement.update(failure, columns)

    def _split(self, records: list[tuple[str, bytes]]) -> None:
        """Make a failure of each event that still fails in a request that is being closed."""
        ids, rows = failures.describe([record for _, record in records])
        landed = self._landing.landed_keys([row.get("event_key") for row in rows])
        for (parent, _), failure_id, row in zip(records, ids, rows, strict=True):
            if row.get("event_key") in landed:
                row["resolved_at"] = datetime.now(UTC)
            # Under its parent's id it would be dropped as a duplicate of a closed failure.
            self._settlement.add(failure_id[::-1] if failure_id == parent else failure_id, row)

    def _finish_interrupted(self) -> None:
        """Close the failures whose events landed just before a replay was cut off.

        A request stays open, since only replaying it can tell whether all of its events did.
        """
        settlement, offered = self._settlement, self._landing.offered
        if settlement.table.counter(SETTLED) == offered:
            return
        for file in settlement.table.files():
            rows = settlement.table.read(file, ["failure_id", "failure_tstamp", "resolved_at"])
            rows = rows.filter(rows["resolved_at"].is_null())
            ids, times = rows["failure_id"].to_pylist(), rows["failure_tstamp"].to_pylist()
            failed_at = dict(zip(ids, times, strict=True))
            for failure_id in self._landing.landed_origins(ids):
                settlement.resolve(failure_id, failed_at[failure_id])
        settlement.commit(offered)
