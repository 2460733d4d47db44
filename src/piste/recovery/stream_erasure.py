"""Removes erased people from a data folder's embedded streams.

Someone else's event gets its key, and if need be its id, from the record that it came in. Edited
before it is loaded, it would not be known again after a retry or a crash. So a record that is not
wholly the person's stays as it is until its stage has passed it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from piste.lake.privacy.erasures import Erased
from piste.lake.privacy.mentions import Mentions
from piste.lake.privacy.traces import Traces
from piste.streams import rewriting

_ENRICH = "enrich"
_STAGES = (_ENRICH, "loader")
_RUNNING_SECONDS = 120
_STOPPED_SECONDS = 3


class Swept(NamedTuple):
    stream: str
    changed: int
    """Records removed or edited."""
    waiting: int
    """Records that still hold an id."""
    may_be_held: bool
    """Whether enrich may yet put out what it read before."""


def preview(data: Path, traces: Traces) -> dict[str, int]:
    return {
        path.stem: len(rewriting.rewrite(path, traces.any_record, dry_run=True))
        for path in _streams(data)
    }


def sweep(data: Path, erased: Erased, mentions: Mentions, *, is_running: bool) -> Iterator[Swept]:
    own, all_traces = Traces(erased).any_record, Traces(erased, mentions).any_record
    seconds = _RUNNING_SECONDS if is_running else _STOPPED_SECONDS
    for path in _streams(data):
        unread = rewriting.unread(path, _STAGES)
        changed = rewriting.rewrite(path, lambda it: None if own(it) is None else it, unread)
        # The batch that enrich is on now may predate that, and has yet to reach the other streams.
        held = range(rewriting.positions(path).get(_ENRICH, unread.stop), unread.stop)[:1]
        shared = rewriting.rewrite(path, all_traces, unread, dry_run=True)
        last = max([*shared, *held], default=-1)
        passed = min(rewriting.await_readers(path, _STAGES, last + 1, seconds), unread.stop)
        may_be_held = passed in held and (is_running or bool(changed))
        changed |= rewriting.rewrite(path, all_traces, range(passed))
        waiting = sum(place >= passed for place in shared)
        yield Swept(path.stem, len(changed), waiting, may_be_held)


def _streams(data: Path) -> list[Path]:
    """Those that enrich reads come first, since it writes to the others."""
    return sorted(data.glob("streams/*.sqlite"), key=lambda path: (not _is_enriched(path), path))


def _is_enriched(path: Path) -> bool:
    return _ENRICH in rewriting.positions(path)
