"""A feed's folder: which deliveries are ready, and what is in their files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, NamedTuple

from piste.adobe import archive, manifest, text
from piste.adobe.discovery import Delivery, discover
from piste.adobe.feed import Feed
from piste.adobe.manifest import Manifest
from piste.errors import PisteError
from piste.storage import Entry, Folder

_SMALL_FILE_BYTES = 4 << 20


class Member(NamedTuple):
    name: str
    is_hits: bool
    content: IO[bytes]


@dataclass(frozen=True)
class Plan:
    """A delivery's files, once its manifest has had its say."""

    delivery: Delivery
    manifest: Manifest | None
    data: list[Entry]
    lookups: list[Entry]
    awaited: list[str]

    @property
    def marks(self) -> list[str]:
        """What tells this sending from another."""
        if not self.manifest:
            return self.delivery.marks
        files = [f"{file.name} {file.size} {file.md5}" for file in self.manifest.files.values()]
        return [*files, f"{self.manifest.records} records"]


class Source:
    def __init__(self, location: object, feed: Feed) -> None:
        if not (location := location or feed.input.source):
            raise PisteError("No source was given. Name a folder or URL, or set input.source.")
        self.folder = Folder(str(location))
        self._feed, self._input = feed, feed.input

    def deliveries(self, first: date | None, last: date | None) -> tuple[list[Delivery], list[str]]:
        first, last = first or date.min, last or date.max
        if first > last:
            raise PisteError(f"The first date, {first}, is after the last, {last}. Swap them.")
        found, strays = discover(self.folder.entries(), self.folder.name, self._input)
        return [delivery for delivery in found if first <= delivery.date <= last], strays

    def plan(self, delivery: Delivery, scratch: Path) -> Plan:
        if delivery.repeated:
            raise PisteError(
                f"{' and '.join(delivery.repeated)} seem to hold the same hits. Keep one copy or, "
                "if they are parts, load them under Adobe's numbered names."
            )
        if not delivery.manifest:
            return Plan(delivery, None, delivery.data, delivery.lookups, self._awaited(delivery))
        with (
            archive.blaming(delivery.manifest.name),
            self.folder.local(delivery.manifest, scratch) as path,
            path.open("rb") as file,
        ):
            listed = manifest.parse(self.small_text(file))
        present = {entry.name: entry for entry in delivery.data + delivery.lookups}
        data = [
            present[name] for name, one in listed.files.items() if one.is_data and name in present
        ]
        lookups = [
            entry
            for entry in present.values()
            if entry not in data and (entry.name in listed.files or entry in delivery.lookups)
        ]
        for entry in delivery.data:
            if entry.name not in listed.files:
                delivery.notes.append(f"{entry.name} is not in the manifest, and was left out.")
        return Plan(
            delivery, listed, data, lookups, [name for name in listed.files if name not in present]
        )

    @contextmanager
    def fetch(self, plan: Plan, entry: Entry, scratch: Path) -> Iterator[IO[bytes]]:
        """One file, checked against the manifest. Errors within the block name it."""
        with archive.blaming(entry.name), self.folder.local(entry, scratch) as path:
            if plan.manifest and entry.name in plan.manifest.files:
                plan.manifest.files[entry.name].check(path)
            with path.open("rb") as file:
                yield file

    def members(self, plan: Plan, entry: Entry, file: IO[bytes]) -> Iterator[Member]:
        settings, is_data = self._input, entry in plan.data
        packing = settings if is_data else settings.lookups
        file.seek(0)
        for name, archived, content in archive.members(
            file, entry.name, packing, settings.max_unpacked_gb
        ):
            is_hits = (
                not archived
                or fnmatchcase(name, settings.event_pattern)
                or plan.delivery.name in name
            )
            yield Member(name, is_data and is_hits, content)

    def configured_columns(self) -> list[str]:
        given = self._feed.schema_.columns
        return text.column_names(given) if given else []

    def small_text(self, content: IO[bytes]) -> str:
        return text.decode(content.read(_SMALL_FILE_BYTES), self._input.encoding)

    def _awaited(self, delivery: Delivery) -> list[str]:
        awaited = [*delivery.in_transit, *(f"part {n:02}" for n in delivery.skipped_parts)]
        if not delivery.data:
            awaited.append("its data")
        elif (
            not delivery.lookups
            and not self.configured_columns()
            and any(delivery.part_number(entry) and ".tsv" in entry.name for entry in delivery.data)
        ):
            awaited.append("its lookup archive (or set schema.columns)")
        if delivery.expects_mark and not delivery.marked:
            awaited.append(f"{delivery.name}.txt (or set input.manifest = optional)")
        return awaited
