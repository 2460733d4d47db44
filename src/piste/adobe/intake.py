"""Has a delivery's files read, stores its lookups, and checks the whole against its manifest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from deltalake.transaction import AddAction

from piste.adobe import manifest
from piste.adobe.reading import Reader, lookup_name, unheard
from piste.adobe.store import Store
from piste.adobe.workers import Workers
from piste.errors import PisteError
from piste.lake.privacy import erasures
from piste.storage import Entry


class Intake:
    """It fills in the reader's record."""

    def __init__(self, reader: Reader, store: Store, scratch: Path) -> None:
        self._reader, self._store, self._scratch = reader, store, scratch
        self._plan = reader.plan
        self._record, self._columns = reader.record, reader.columns
        self._digests: dict[str, str] = {}
        self._files: list[AddAction] = []

    def take_lookups(self) -> None:
        self._take(self._plan.lookups, Workers(), unheard)

    def take_hits(
        self, workers: Workers, advance: Callable[[int], None], check: Callable[[], None]
    ) -> list[AddAction]:
        """Files that are not yet committed. If it fails, or `check` does, it leaves none."""
        plan = self._plan
        # The first part may hold the header for all.
        first = 0 if self._columns or not workers.are_remote else 1
        try:
            for entries in (plan.data[:first], plan.data[first:]):
                self._take(entries, workers, advance)
            if plan.manifest and plan.manifest.records != self._record.hits:
                found = f"{plan.delivery.name} has {self._record.hits} hits"
                raise manifest.mismatch(found, plan.manifest.records)
            check()
            self._reader.copy_manifest(self._scratch)
            if erasures.read(self._store.lake).number != self._reader.erased.number:
                raise PisteError("Someone was erased while it was being read. Run this again.")
            if workers.are_remote:
                self._store.hits.writer.require(self._files)
        except PisteError:
            self._store.hits.discard(self._files)
            raise
        for name in self._reader.feed.input.lookups.load or ():
            if plan.data and lookup_name(name) not in self._digests:
                plan.delivery.notes.append(f"It has no lookup called {name}.")
        return self._files

    def _take(
        self, entries: Sequence[Entry], workers: Workers, advance: Callable[[int], None]
    ) -> None:
        if not entries:
            return
        stored = self._store.stored_lookups()
        reader = replace(self._reader, columns=self._columns, stored_lookups=stored)
        if not workers.are_remote:
            reader = replace(reader, advance=advance)
        for taken in workers.spread(reader, entries, self._scratch):
            self._columns = taken.columns
            self._files += taken.files
            self._digests |= taken.lookups
            self._record.hits += taken.hits
            self._record.marks += taken.marks
            self._plan.delivery.notes += taken.notes
            for lookup, files in taken.new_lookups.items():
                if files:
                    self._store.lookups.change(partial(self._commit_lookup, lookup, files))
            if workers.are_remote:
                advance(taken.hits)
        self._record.columns = "\t".join(self._columns)
        self._record.lookups = [{"lookup": n, "digest": d} for n, d in self._digests.items()]

    def _commit_lookup(self, lookup: tuple[str, str], files: list[AddAction]) -> None:
        table = self._store.lookups
        if self._store.lookup_files(*lookup):
            table.discard(files)  # Another part, or another machine, has just stored it.
        else:
            table.writer.require(files)
            table.commit(files, table.next_stamp(), reusable=files)
