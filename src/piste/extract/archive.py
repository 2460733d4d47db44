"""`piste import`: feeds archives to the loader, which drops the events that it has already."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from piste.extract import blocks, parcels
from piste.extract.damage import Damage
from piste.extract.files import Source
from piste.extract.parcels import MOST_DAMAGES, Findings, Parcel
from piste.iglu.resolver import Found, Resolver
from piste.lake.loader import Loader
from piste.lake.location import Lake
from piste.lake.privacy import erasures
from piste.lake.privacy.erasures import Erased
from piste.lake.upkeep import beside_a_job
from piste.model.erased import ERASED
from piste.model.schema_key import SchemaKey
from piste.threads import map_ahead

log = logging.getLogger(__name__)

# A commit writes a file for each day that it touches, so small files are gathered first.
COMMIT_BYTES = 16 << 20


@dataclass
class Summary:
    new: int = 0
    duplicates: int = 0
    damaged: int = 0
    unfinished_files: int = 0
    erased: int = 0


def load(
    files: Iterable[Source],
    lake: Lake,
    resolver: Resolver,
    progress: blocks.Progress | None = None,
    mask: Callable[[bytes], bytes] | None = None,
) -> Summary:
    """Each commit stands alone, so stopping loses nothing."""
    with (
        closing(Loader(lake, resolver, window=None)) as loader,
        beside_a_job(lake),
        ThreadPoolExecutor(1) as helper,
    ):
        job, erased = Import(loader, resolver), erasures.read(lake)
        packed = parcels.pack(blocks.read(files, progress), COMMIT_BYTES)
        if mask:
            loader.guard.start_sealing()  # A damaged line cannot be masked.
            packed = (_masked(parcel, mask, erased) for parcel in packed)
        # One parcel is converted while the one before it commits and the next is read.
        prepared = map_ahead(helper, lambda it: (it, loader.prepare(it.events)), packed, 2)
        for parcel, arrival in prepared:
            job.warn(parcel.findings)
            job.set_aside(parcel.damages)
            refused = len(arrival.erased)
            if erased:
                refused += sum(erased.among_lines(arrival.lines).to_pylist())
            job.count(len(parcel.events), loader.load_arrival(arrival), refused)
    return job.summary


def _masked(parcel: Parcel, mask: Callable[[bytes], bytes], erased: Erased) -> Parcel:
    """Erased people go first: an erasure from before the masks knows only real ids."""
    theirs = parcel.among(erased).to_pylist() if erased else [False] * len(parcel.events)
    pairs = zip(parcel.events, theirs, strict=True)
    parcel.events = [ERASED if is_theirs else mask(line) for line, is_theirs in pairs]
    return parcel


class Import:
    """What the process that commits does with each parcel, besides loading its events."""

    def __init__(self, loader: Loader, resolver: Resolver) -> None:
        self.summary = Summary()
        self._loader, self._resolver = loader, resolver
        self._schemas: set[str] = set()
        self._warned_file = ""

    def warn(self, findings: Findings) -> None:
        """Warn at once: importing again with the schema would find the events already there."""
        uris = {uri for _, uri in findings.schemas}
        for uri in sorted(uris - self._schemas):
            key = SchemaKey.parse(uri)
            if not key or not isinstance(self._resolver.resolve(key), Found):
                log.warning(
                    "Schema %r was not found, so its data goes in the overflow column. "
                    "For typed columns, publish it first or name its folder with --schemas.",
                    uri,
                )
        self._schemas |= uris
        for file in findings.broken_json:
            if file != self._warned_file:
                self._warned_file = file
                log.warning("%s has fields of broken JSON. They go in the overflow column.", file)

    def set_aside(self, damages: Sequence[Damage]) -> None:
        for damage in damages:
            if damage.ends_file:
                log.warning("%s.", damage)
                self.summary.unfinished_files += 1
        for start in range(0, len(damages), MOST_DAMAGES):
            some = damages[start : start + MOST_DAMAGES]
            self._loader.load_failures([damage.bad_row("import") for damage in some])
        self.summary.damaged += len(damages)

    def count(self, events: int, new: int, erased: int) -> None:
        self.summary.new += new
        self.summary.erased += erased
        self.summary.duplicates += events - new - erased
