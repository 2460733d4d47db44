"""Runs failures through the fix and enrich. Nothing here writes."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NamedTuple

from piste.enrich.pipeline import Enricher
from piste.enrich.quarantine import REASON
from piste.enrich.request import Request
from piste.lake import failures
from piste.lake.atomic import Lines
from piste.lake.failures import MISSHAPEN
from piste.lake.privacy import sealing
from piste.lake.privacy.key import Key
from piste.model import jsontext
from piste.model.bad_row import Json, masked_fields
from piste.model.event import FIELDS
from piste.recovery.fix import Fix, FixError, fixed
from piste.recovery.original import NotReplayableError, Original, original_of, skim

_EVENT_ID = list(FIELDS).index("event_id")


class Failure(NamedTuple):
    """Columns of an open row of `failures`."""

    failure_id: str
    failure_tstamp: datetime
    event_id: str | None
    event_key: str | None
    failure_type: str
    schema: str | None
    path: str | None
    message: str | None
    bad_row: str


class Access(NamedTuple):
    key: Key | None = None
    masks: frozenset[str] = frozenset()
    """The fields whose values a report must not show."""
    tries_quarantined: bool = False
    """Whether to try a request that ended enrich, and so may end the replay."""


class Result(NamedTuple):
    origin: str
    """Names one event of one failure, whatever a fix does to it: `events.replayed_from`."""
    passed: bool
    record: bytes
    """A line of TSV, or a bad row."""


@dataclass(slots=True)
class Attempt:
    failure: Failure
    masks: frozenset[str] = frozenset()
    unsealed: str = ""
    masked_then: frozenset[str] = frozenset()
    """The fields that were masked when it failed."""
    before: Original | None = None
    after: Original | None = None
    results: list[Result] = field(default_factory=list)
    """One for each event, short of those that an enrichment dropped on purpose."""
    skipped: str | None = None
    """Why it was not tried."""
    fix_went_wrong: bool = False
    retry_key: str | None = None
    """The key that a retry would land with, if that may not be `sent_key`."""

    @property
    def bad_row(self) -> Json:
        """Not kept: a batch of decoded rows is large enough to slow the whole replay."""
        return failures.read_bad_row(self.unsealed)

    @property
    def edited(self) -> bool:
        return self.after is not self.before

    @property
    def sent_key(self) -> str | None:
        """The `event_key` of the event as its tracker sent it, and would send it again."""
        return self.failure.event_key if self.before and self.before.was_read_whole else None

    @property
    def fails_again(self) -> bool:
        """Whether it stays one failure. Otherwise its events go their own ways."""
        if not self.results or any(result.passed for result in self.results):
            return False
        return len(self.results) == 1 or self.edited

    def with_newest_cause(self, stored: Callable[[Json], Json]) -> Json:
        """The failure's columns after it has failed again. The payload stays as it was sent."""
        record, bad_row = self.results[0].record, self.bad_row
        old, new = bad_row["data"], jsontext.decode(record, deep=True)
        names = [*failures.CAUSE_COLUMNS, "bad_row"]
        if _shape(bad_row) == _shape(new):
            # The processor says which of the payload's fields are masked.
            new["data"] |= {"payload": old["payload"], "processor": old.get("processor", {})}
            record = jsontext.encode(new)
        elif self.edited:  # The new kind of bad row has no place for the payload as it was.
            names.pop()
        row = stored(failures.describe([record], keyed=False)[1][0])
        return {name: row.get(name) for name in names}


def attempt(
    chosen: Sequence[Failure], enricher: Enricher, fix: Fix | None, access: Access
) -> list[Attempt]:
    attempts, events = [Attempt(failure, access.masks) for failure in chosen], []
    request_of = cache(enricher.request)  # The events of a batch share theirs.
    for one in attempts:
        try:
            one.unsealed = sealing.unsealed(one.failure.bad_row, access.key)
            one.before = original_of(bad_row := skim(one.unsealed))
            if not access.tries_quarantined and _is_quarantined(bad_row):
                raise NotReplayableError("it crashed or stalled enrich: choose it with --id")
            one.masked_then = masked_fields(bad_row)
            one.after = fixed(one.before, fix, quiet=bool(access.masks)) if fix else one.before
            if one.after.is_event:
                events.append((one, one.after.event(request_of)))
                continue
            record = one.after.record()
        except NotReplayableError as reason:
            one.skipped, one.fix_went_wrong = str(reason), isinstance(reason, FixError)
        except sealing.WrongKeyError:
            one.skipped = "it is sealed under a key that has been replaced"
        except MISSHAPEN:
            one.skipped = "its payload cannot be read"
        else:
            one.results = _results_of_request(one.failure.failure_id, record, enricher)

    outcomes = enricher.enrich_events(event for _, event in events)
    for (one, _), outcome in zip(events, outcomes, strict=True):
        one.results = [Result(one.failure.failure_id, *outcome)] if outcome else []
    if enricher.runs_scripts:
        _skip_spoiled(attempts)
    return attempts


def foresee_retries(attempts: Sequence[Attempt], enricher: Enricher) -> None:
    """Set `retry_key` where a script, or a mask that the failure predates, may change the key."""
    events = []
    for one in attempts:
        if not (one.before and one.edited and one.sent_key and one.results):
            continue
        if enricher.runs_scripts or enricher.masks != one.masked_then:
            with suppress(*MISSHAPEN):
                events.append((one, one.before.event(enricher.request)))
    if events:
        lines = Lines([*enricher.as_if_valid(event for _, event in events)])
        for position, key in zip(lines.positions, lines.event_keys(), strict=True):
            events[position][0].retry_key = key


def _is_quarantined(bad_row: Json) -> bool:
    return _shape(bad_row) is None and bad_row["data"]["failure"].get("errors") == [REASON]


def _skip_spoiled(attempts: Sequence[Attempt]) -> None:
    """The loader would refuse such an event, and it must not hold back the others."""
    passed = [(one, result.record) for one in attempts for result in one.results if result.passed]
    for position in Lines([line for _, line in passed]).damaged:
        one = passed[position][0]
        one.results, one.skipped = [], "an enrichment left it no valid event_id or collector_tstamp"


def _results_of_request(failure_id: str, record: bytes, enricher: Enricher) -> list[Result]:
    """An event is known by its id. One that came without is known by its place."""
    outcomes = list(enricher.enrich([record]))
    match outcomes:
        case [(False, bad_row)] if not _shape(jsontext.decode(bad_row, deep=True)):
            # Perhaps the whole request, which must not pass for a first event that has landed.
            return [Result(f"{failure_id}/refused", False, bad_row)]
    request = Request(record)
    results, seen = [], Counter[str]()
    for position, (passed, output) in enumerate(outcomes):
        if passed:
            event_id = output.split(b"\t", _EVENT_ID + 1)[_EVENT_ID].decode()
        else:
            event_id = failures.describe([output], keyed=False)[1][0].get("event_id") or ""
        name = str(position) if event_id in ("", request.event_id(position)) else event_id.lower()
        seen[name] += 1
        results.append(Result(f"{failure_id}/{name}/{seen[name]}", passed, output))
    return results


def _shape(bad_row: Json) -> bool | None:
    """True if its payload is an event, False if a request, and None if a record."""
    payload = bad_row["data"]["payload"]
    return "raw" in payload if isinstance(payload, dict) else None
