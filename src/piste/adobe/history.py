"""What a feed's records say about a delivery: whether to load it, and what it then replaces.

A record's marks name the files, settings and tables that its delivery was loaded with.
"""

import hashlib
import posixpath
import re
from functools import cached_property
from math import inf

from piste.adobe.discovery import Delivery, mark_of, stem_of
from piste.adobe.feed import Feed
from piste.adobe.reading import OPENING
from piste.adobe.source import Plan
from piste.adobe.store import Record, Store
from piste.errors import PisteError
from piste.storage import Folder

_FILE_MARK = re.compile(r"(.+) \d+ \d+")
_SOURCE = "source: "


class History:
    def __init__(
        self,
        store: Store,
        feed: Feed,
        source: Folder,
        copies: Folder | None,
        deliveries: list[Delivery],
        strays: list[str],
    ) -> None:
        self._lake, self._feed, self._source = store.lake, feed, f"{_SOURCE}{source.address}/"
        self._conditions = {_settings_mark(feed), store.mark}
        if copies and feed.outputs.raw:
            self._conditions.add(f"copied to {copies.address}, unpack={feed.outputs.raw.unpack}")
        self.records = {record.delivery: record for record in store.records()}
        """As they were when the run began."""
        self._present = {entry.name for one in deliveries for entry in one.data + one.lookups}
        self._present.update(map(posixpath.basename, strays))
        self._unclaimed: dict[str, list[Record]] = {}
        """By a file's name and by its mark, the records that no delivery is named after."""
        for name in self.records.keys() - {store.delivery_id(one.name) for one in deliveries}:
            record = self.records[name]
            for key in [*_file_names(record), *record.marks]:
                self._unclaimed.setdefault(key, []).append(record)

    def marks(self, plan: Plan) -> list[str]:
        return sorted({self._source, *self._conditions, *plan.marks, *plan.delivery.marks})

    def is_unchanged(self, delivery: Delivery, marks: list[str], earlier: Record) -> bool:
        # A subset is enough: files that are being tidied away are not a smaller delivery.
        if not earlier.loaded_at or not {*self._conditions, *marks} <= set(earlier.marks):
            return False
        if delivery.label and delivery.date != earlier.file_date:
            return False
        if not delivery.label and self._other_source(earlier):
            return False
        return not self._feed.outputs.events or (
            earlier.events
            and (not earlier.event_dates or self._events_created <= earlier.loaded_at.timestamp())
        )

    def awaited(self, plan: Plan, earlier: Record | None) -> list[str]:
        """Without a manifest, only the earlier sending can show that this one is not whole."""
        if plan.awaited or plan.manifest or not earlier:
            return plan.awaited
        delivery, before = plan.delivery, _file_names(earlier)
        kept = [entry.name for entry in plan.data if mark_of(entry) in earlier.marks]
        arrived = {stem_of(entry.name) for entry in plan.data if entry.name not in kept}
        if not arrived.isdisjoint(map(stem_of, before)):
            cure = "delete it if this sending has none, or touch it if it still counts"
            return [f"a new {name} (other parts were sent again: {cure})" for name in kept]
        # Under Adobe's names this is the same data in another layout. Under others it may be more.
        if not kept and (delivery.is_standard or all(map(delivery.is_loose, plan.data))):
            return []
        gone = sorted(before - {entry.name for entry in plan.data + plan.lookups})
        cure = "touch the other files" if kept else "give its name to the file that replaces it"
        return [f"{name}, as at the last load (or {cure})" for name in gone]

    def check_replaces(self, earlier: Record | None, delivery: Delivery, record: Record) -> None:
        """Refuses a delivery from another source that only shares the earlier one's name."""
        if not (earlier and earlier.hits and (before := self._other_source(earlier))):
            return
        if not delivery.label and not _has_same_hits(record, earlier):
            raise PisteError(
                f"A folder of this name was loaded from {before} with other hits. Load a folder "
                "that holds both, or name this one SUITE_YYYY-MM-DD. To replace those hits, "
                "put these files in their place."
            )
        # Feeds of one suite name their deliveries alike, and without configs have one name.
        if "name" not in self._feed.model_fields_set and record.columns != earlier.columns:
            raise PisteError(
                f"It was loaded from {before} with other columns, so this looks like another "
                "feed. Give it its own --table or, to replace those hits, a --config file that "
                "sets name = default."
            )

    def formers(self, delivery: Delivery, record: Record) -> list[str]:
        """The names that its files were loaded under, before a date setting or folder changed."""
        found: dict[str, Record] = {}
        for entry in delivery.data:
            is_loose = delivery.is_loose(entry)
            for old in self._unclaimed.get(mark_of(entry) if is_loose else entry.name, ()):
                if not is_loose or _has_same_hits(record, old):
                    found[old.delivery] = old
        for name, old in found.items():
            if gone := sorted(_file_names(old) - self._present):
                raise PisteError(
                    f"Its files were loaded as {name}, along with {', '.join(gone)}. Load them "
                    "all together, or go back to the earlier input.date."
                )
        return sorted(found)

    def _other_source(self, record: Record) -> str | None:
        """Where it was loaded from, unless one of the two sources lies in the other."""
        before = next((mark for mark in record.marks if mark.startswith(_SOURCE)), self._source)
        shorter, longer = sorted([before, self._source], key=len)
        return None if longer.startswith(shorter) else before.removeprefix(_SOURCE)

    @cached_property
    def _events_created(self) -> float:
        """Epoch seconds. A table that is newer than a load was deleted since."""
        if "events" not in self._lake.names():
            return inf
        return float(self._lake.table("events").log.delta.metadata().created_time or 0) / 1000


def _has_same_hits(record: Record, earlier: Record) -> bool:
    """A record from an older release has no openings, and only its count to go by."""
    openings = {mark for mark in earlier.marks if mark.startswith(OPENING)}
    return not openings.isdisjoint(record.marks) if openings else record.hits == earlier.hits


def _file_names(record: Record) -> set[str]:
    """Of its data and lookups."""
    names = (match[1] for match in map(_FILE_MARK.fullmatch, record.marks) if match)
    return {name for name in names if not name.endswith(".txt")}


def _settings_mark(feed: Feed) -> str:
    parsing = (
        feed.schema_.columns,
        feed.input.event_pattern,
        feed.input.encoding,
        feed.input.time_zone,
        feed.input.lookups.load,
        feed.input.date.shift_days,
    )
    return f"settings {hashlib.sha256(repr(parsing).encode()).hexdigest()[:16]}"
