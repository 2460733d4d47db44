"""What a replay did, or in a dry run would do."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from piste.lake import failures
from piste.lake.privacy import sealing
from piste.model.bad_row import Json
from piste.recovery.attempt import Attempt
from piste.recovery.values import Change, changes

_EXAMPLES = 3
_MOST_REASONS = 20
_OTHER_REASONS = "other reasons"


@dataclass(frozen=True)
class Preview:
    failure_id: str
    event_id: str | None
    before: str
    """Why it had failed."""
    changes: list[Change]
    after: str | None
    """Why it fails now, or None if it passes."""


@dataclass
class Report:
    chosen: int = 0
    """Failures. One that is a whole request may hold many events."""
    passed: int = 0
    """Events."""
    landed: int = 0
    """Those that passed and were new to `events`. None land in a dry run."""
    dropped: int = 0
    """Failures whose events an enrichment has now discarded on purpose."""
    failed: Counter[str] = field(default_factory=Counter)
    """How many are still open, by their newest cause."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many were not tried, by reason."""
    fix_errors: int = 0
    """Those of them on which the fix went wrong."""
    previews: list[Preview] = field(default_factory=list)
    """The first few that pass, and that do not."""
    rows_read: int = 0
    """Bad rows in files, chosen or not."""
    faults: list[str] = field(default_factory=list)
    """The first place in each file that could not be read."""

    def count(self, attempt: Attempt) -> None:
        self.chosen += 1
        if attempt.skipped:
            _tally(self.skipped, attempt.skipped)
            self.fix_errors += attempt.fix_went_wrong
            return
        bad = [result.record for result in attempt.results if not result.passed]
        self.passed += len(attempt.results) - len(bad)
        self.dropped += not attempt.results
        cause = None
        for row in failures.describe(bad[:1] if attempt.fails_again else bad, keyed=False)[1]:
            cause = _cause(row.get("schema"), row.get("path"), row.get("message"))
            if attempt.masks:
                cause = _public_cause(failures.read_bad_row(row["bad_row"]))
            _tally(self.failed, cause)
        if sum(bool(shown.after) == bool(cause) for shown in self.previews) < _EXAMPLES:
            assert attempt.before
            assert attempt.after
            failure, edits = attempt.failure, changes(attempt.before, attempt.after, attempt.masks)
            before = _cause(failure.schema, failure.path, failure.message)
            before = _public_cause(attempt.bad_row) if attempt.masks else before
            self.previews.append(
                Preview(failure.failure_id, failure.event_id, before, edits, cause)
            )


def _cause(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))


def _public_cause(bad_row: Json) -> str:
    with suppress(*failures.MISSHAPEN):
        return _cause(*sealing.cause_of(sealing.public(bad_row)))
    return "see bad_row"


def _tally(counts: Counter[str], reason: str) -> None:
    counts[reason if reason in counts or len(counts) < _MOST_REASONS else _OTHER_REASONS] += 1
