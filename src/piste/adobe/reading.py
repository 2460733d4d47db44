"""Reads a delivery's files into data files, in any process: its header, lookups and hits."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from deltalake.transaction import AddAction

from piste.adobe import archive, manifest, text
from piste.adobe.discovery import HEADERS
from piste.adobe.feed import Feed
from piste.adobe.hits import HitWriter
from piste.adobe.source import Plan, Source
from piste.adobe.store import Record
from piste.errors import PisteError
from piste.lake.files import FileWriter
from piste.lake.privacy.erasures import Erased
from piste.storage import Entry, Folder

_LOOKUP_BLOCK_BYTES = 32 << 20
_OPENING_BYTES = 1 << 20
OPENING = "opens with: "
"""Marks a digest of a loose file's first hits, since its name, size and time may be another's."""
_ALIASES = {"event_list": "event", "event_lookup": "event"}


def lookup_name(file: str) -> str:
    name = text.safe_name(file.split(".")[0])
    return _ALIASES.get(name, name)


def unheard(hits: int) -> None:
    """For progress that no one follows. Unlike a lambda, it pickles."""


@dataclass
class Taken:
    """What some of a delivery's files held. Nothing in it is committed."""

    columns: list[str]
    hits: int = 0
    files: list[AddAction] = field(default_factory=list)
    lookups: dict[str, str] = field(default_factory=dict)
    """The digest of each."""
    new_lookups: dict[tuple[str, str], list[AddAction]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reader:
    source: Source
    plan: Plan
    feed: Feed
    record: Record
    hits: FileWriter
    lookups: FileWriter
    erased: Erased
    copies: Folder | None
    columns: list[str]
    stored_lookups: Set[tuple[str, str]] = frozenset()
    """Their names and digests."""
    advance: Callable[[int], None] = unheard

    def __call__(self, entries: Sequence[Entry], scratch: Path) -> Iterator[Taken]:
        """If it fails, it leaves no data file."""
        reading = _Reading(self, scratch)
        taken, encoding = reading.taken, self.feed.input.encoding
        try:
            with HitWriter(self.hits, self.record, encoding, self.erased, self.advance) as hits:
                for entry in entries:
                    taken.hits += reading.take(entry, hits if entry in self.plan.data else None)
                taken.files = hits.finish()
        except PisteError:
            self.lookups.folder.delete(f.path for one in taken.new_lookups.values() for f in one)
            raise
        yield taken

    def copy_manifest(self, scratch: Path) -> None:
        if self.copies and (entry := self.plan.delivery.manifest) and not self.unpacks:
            with self.source.fetch(self.plan, entry, scratch) as file:
                self.copies.write(f"{self.plan.delivery.name}/{entry.name}", file)

    @property
    def unpacks(self) -> bool:
        return bool(self.feed.outputs.raw and self.feed.outputs.raw.unpack)


class _Reading:
    def __init__(self, reader: Reader, scratch: Path) -> None:
        self._source, self._plan, self._feed = reader.source, reader.plan, reader.feed
        self._reader, self._scratch = reader, scratch
        self.taken = Taken(reader.columns)

    def take(self, entry: Entry, writer: HitWriter | None) -> int:
        counts: list[int] = []
        early: list[Path] = []
        with self._source.fetch(self._plan, entry, self._scratch) as file:
            if writer and self._plan.delivery.is_loose(entry):
                digest = hashlib.sha256(file.read(_OPENING_BYTES)).hexdigest()
                self.taken.marks.append(f"{OPENING}{digest[:32]}")
            for name, is_hits, content in self._source.members(self._plan, entry, file):
                undated = name.replace(self._plan.delivery.label, "")
                if is_hits and writer and self.taken.columns:
                    counts.append(writer.add(content, self.taken.columns))
                elif is_hits:  # The header may come later in the archive.
                    early.append(self._spool(content, f"hits-{len(early)}"))
                elif lookup_name(undated) == lookup_name(HEADERS):
                    self._take_header(text.column_names(self._source.small_text(content)))
                elif "hit_data" in name.lower():
                    raise PisteError(
                        f"{name} looks like hits, and does not match input.eventPattern. Widen "
                        "that, or take it away."
                    )
                elif name.endswith(".tsv"):
                    with nullcontext() if name == entry.name else archive.blaming(name):
                        self._take_lookup(lookup_name(undated), content)
                else:
                    self.taken.notes.append(f"{name} in {entry.name} was left out.")
            for path in early:
                assert writer
                with path.open("rb") as content:
                    counts.append(writer.add(content, self.taken.columns or self._numbered(path)))
            if writer and not counts:
                raise PisteError(
                    f"it holds no {self._feed.input.event_pattern}. Set input.eventPattern to the "
                    "name of the file of hits."
                )
            listed = self._plan.manifest.files.get(entry.name) if self._plan.manifest else None
            if writer and listed and listed.records not in (None, sum(counts)):
                raise manifest.mismatch(f"it has {sum(counts)} hits", listed.records)
            if copies := self._reader.copies:
                self._copy(entry, file, copies)
        return sum(counts)

    def _take_header(self, names: list[str]) -> None:
        if self.taken.columns not in ([], names) and not self._feed.schema_.columns:
            raise PisteError(f"its {HEADERS} differs from an earlier part's. Have it sent again.")
        self.taken.columns = self.taken.columns or names

    def _numbered(self, hits: Path) -> list[str]:
        with hits.open("rb") as content:
            width = text.first_row_width(next(text.blocks(content), b""))
        self.taken.columns = text.column_names([""] * width)
        self.taken.notes.append(
            f"There is no {HEADERS}, so the columns are numbered. Name them in schema.columns."
        )
        return self.taken.columns

    def _take_lookup(self, name: str, content: IO[bytes]) -> None:
        wanted, encoding = self._feed.input.lookups.load, self._feed.input.encoding
        if not name or (wanted is not None and name not in map(lookup_name, wanted)):
            return
        with self._spool(content, "lookup").open("rb") as file:
            hashed = hashlib.file_digest(file, lambda: hashlib.sha256(encoding.encode()))
            # With a letter in front, no reader takes the folder's name for a number.
            digest = self.taken.lookups[name] = f"v{hashed.hexdigest()[:32]}"
            new, partition = self.taken.new_lookups, {"lookup": name, "digest": digest}
            if (name, digest) not in self._reader.stored_lookups and (name, digest) not in new:
                file.seek(0)
                new[name, digest] = [
                    self._reader.lookups.write_file([text.lookup_rows(block, encoding)], partition)
                    for block in text.blocks(file, _LOOKUP_BLOCK_BYTES)
                ]

    def _spool(self, content: IO[bytes], name: str) -> Path:
        with (path := self._scratch / name).open("wb") as file:
            shutil.copyfileobj(content, file, text.BLOCK_BYTES)
        return path

    def _copy(self, entry: Entry, file: IO[bytes], copies: Folder) -> None:
        folder = self._plan.delivery.name
        if not self._reader.unpacks:
            file.seek(0)
            copies.write(f"{folder}/{entry.name}", file)
            return
        for name, is_hits, content in self._source.members(self._plan, entry, file):
            # Each part's archive may call its hits the same.
            clashes = is_hits and len(self._plan.data) > 1 and folder not in name
            prefix = f"{self._plan.data.index(entry) + 1:02}-" if clashes else ""
            copies.write(f"{folder}/{prefix}{name}", content)
