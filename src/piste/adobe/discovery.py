"""Sorts a folder's files into deliveries, by their names alone."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase

from piste.adobe.feed import Input
from piste.storage import Entry

HEADERS = "column_headers.tsv"
_PART = re.compile(r"(\d{2,4})-(?=.)")
_STANDARD = re.compile(
    r".+_(\d{4}-\d\d-\d\d(?:-\d{6})?|\d{8}(?:-\d{6})?)"
    r"(?:-lookup_data)?(?:\.(?:tsv|tar|tgz|gz|bz2|zip|txt|fin))*"
)
# What packing, or making a copy, adds to a name.
_DRESSING = re.compile(r"(\.(tsv|tar|tgz|gz|bz2|zip|bak|old|orig)| ?\(\d+\)|( -)? [Cc]opy|~)+$")
_ANY_DATE = re.compile(r"\d{6}|\d\d[-_.]\d\d[-_.]\d\d")


@dataclass
class Delivery:
    name: str
    suite: str
    period: datetime
    date: date
    label: str = ""
    """The period, as the file names spell it."""
    is_standard: bool = False
    """Its files have Adobe's own names."""
    data: list[Entry] = field(default_factory=list)
    lookups: list[Entry] = field(default_factory=list)
    manifest: Entry | None = None
    marked: bool = False
    """It has a manifest or a legacy marker."""
    expects_mark: bool = False
    in_transit: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def marks(self) -> list[str]:
        """What tells one sending from another, without opening a file."""
        files = filter(None, [*self.lookups, *self.data, self.manifest])
        return [*map(mark_of, files)]

    @property
    def repeated(self) -> list[str]:
        """Files that would load the same hits twice."""
        if self.is_standard and not self.manifest and not all(map(self.part_number, self.data)):
            # An unnumbered file is the whole delivery, so any other is a copy in another layout.
            return [entry.path for entry in self.data] if len(self.data) > 1 else []
        stems = [stem_of(entry.name) for entry in self.data]
        counts = Counter(stems)
        return [
            entry.path for entry, stem in zip(self.data, stems, strict=True) if counts[stem] > 1
        ]

    @property
    def skipped_parts(self) -> list[int]:
        numbers = {self.part_number(entry) for entry in self.data}
        return [n for n in range(1, max(numbers, default=0)) if n not in numbers]

    def is_loose(self, entry: Entry) -> bool:
        """Its name, like hit_data.tsv, is the same in every delivery."""
        return not (self.label and self.label in entry.name)

    def part_number(self, entry: Entry) -> int:
        """Or 0. A date at the start of a name is not one."""
        before = entry.name.rpartition(self.label)[0] if self.label else entry.name
        return int(match[1]) if (match := _PART.match(f"{before} ")) else 0


def mark_of(file: Entry) -> str:
    return f"{file.name} {file.size} {file.modified}"


def stem_of(name: str) -> str:
    return _DRESSING.sub("", name)


def discover(entries: list[Entry], root: str, settings: Input) -> tuple[list[Delivery], list[str]]:
    """The deliveries, oldest first, and the files that belong to none. `root` names the folder."""
    found: dict[str, Delivery] = {}
    companions = []
    for entry in entries:
        name = entry.name.removesuffix(".part")
        if name.startswith("."):
            continue
        if (
            _is_mark(name, settings)
            or fnmatchcase(name, settings.lookups.pattern)
            or not (delivery := _named(name, settings) or _unpacked(entry, root, settings))
        ):
            companions.append(entry)
        elif _wanted(name, settings) or _wanted(delivery.name, settings):
            delivery = found.setdefault(delivery.name, delivery)
            if name == entry.name:
                delivery.data.append(entry)
            else:
                delivery.in_transit.append(entry.name)

    strays, paths = [], {entry.path for entry in entries}
    for entry in companions:
        name = entry.name.removesuffix(".part")
        is_mark = _is_mark(name, settings)
        if is_mark or fnmatchcase(name, settings.lookups.pattern):
            owners = _owners_by_name(name, found, settings, may_be_shared=not is_mark)
        else:
            owners = _owners_beside(entry, found, paths, settings)
        for owner in owners:
            _attach(owner, entry, is_lookup=not is_mark)
        if not owners and _wanted(name, settings):
            strays.append(entry.path)

    deliveries = sorted(found.values(), key=lambda one: (one.period, one.name))
    marking: set[str] = set()
    for delivery in deliveries:
        delivery.data.sort(key=lambda entry: (delivery.part_number(entry), entry.path))
        delivery.expects_mark = settings.manifest == "required" or (
            settings.manifest == "auto" and delivery.suite in marking
        )
        if delivery.marked:
            marking.add(delivery.suite)
    return deliveries, strays


def _owners_by_name(
    name: str, found: dict[str, Delivery], settings: Input, *, may_be_shared: bool
) -> list[Delivery]:
    """A manifest or lookup archive that came before any data starts a delivery in `found`."""
    named = _named(name, settings) or _standard(name, settings)
    if named and named.name in found:
        return [found[named.name]]
    if named and name.endswith((".txt", ".fin", "-lookup_data.tar.gz", "-lookup_data.zip")):
        suites = (delivery.suite for delivery in found.values())
        is_ours = _wanted(name, settings) or named.suite in suites
        return [found.setdefault(named.name, named)] if is_ours else []
    if not _ANY_DATE.search(name):
        return list(found.values()) if may_be_shared else []
    dated = [one for one in found.values() if one.label and one.label in name]
    # One suite's name may be part of another's.
    longest = max((len(one.suite) for one in dated if one.suite in name), default=0)
    own = [one for one in dated if one.suite in name and len(one.suite) == longest]
    return own or (dated if may_be_shared else [])


def _owners_beside(
    entry: Entry, found: dict[str, Delivery], paths: set[str], settings: Input
) -> list[Delivery]:
    """A loose lookup serves the loose hits in its folder."""
    folder = posixpath.dirname(entry.path)
    if not entry.name.removesuffix(".gz").endswith(".tsv"):
        return []
    has_header = posixpath.join(folder, HEADERS) in paths
    return [
        delivery
        for delivery in found.values()
        if any(
            posixpath.dirname(data.path) == folder
            and (_is_loose_hits(data, settings) or (has_header and ".tsv" in data.name))
            for data in delivery.data
        )
    ]


def _attach(delivery: Delivery, entry: Entry, *, is_lookup: bool) -> None:
    if entry.name.endswith(".part"):
        delivery.in_transit.append(entry.name)
    elif is_lookup:
        delivery.lookups.append(entry)
    else:
        delivery.marked = True
        if entry.name.endswith(".txt"):
            delivery.manifest = entry


def _wanted(name: str, settings: Input) -> bool:
    bare = _PART.sub("", name, count=1) if _PART.match(name) else name
    return any(fnmatchcase(spelling, settings.source_pattern) for spelling in (name, bare))


def _is_mark(name: str, settings: Input) -> bool:
    """A manifest, unless this feed's data is in .txt files, or a legacy marker."""
    patterns = (settings.source_pattern, settings.event_pattern)
    is_data = any(one.endswith(".txt") and fnmatchcase(name, one) for one in patterns)
    return name.endswith((".txt", ".fin")) and not is_data


def _is_loose_hits(entry: Entry, settings: Input) -> bool:
    return fnmatchcase(re.sub(r"(\.gz)?(\.part)?$", "", entry.name), settings.event_pattern)


def _named(name: str, settings: Input) -> Delivery | None:
    if not settings.date.is_custom:
        return _standard(name, settings)
    if not (span := settings.date.span(name)):
        return None
    try:
        period = settings.date.parse(name[slice(*span)])
    except ValueError:
        return None
    hourly = _standard(name, settings)
    if hourly and hourly.period.date() == period.date() and len(hourly.label) > span[1] - span[0]:
        return hourly  # Each hour has its own manifest, and is sent again on its own.
    return _delivery(name, span, period, settings)


def _standard(name: str, settings: Input) -> Delivery | None:
    if not (match := _STANDARD.fullmatch(name)):
        return None
    try:
        period = datetime.strptime(match[1].replace("-", "").ljust(14, "0"), "%Y%m%d%H%M%S")
    except ValueError:
        return None
    return _delivery(name, match.span(1), period, settings)


def _delivery(name: str, span: tuple[int, int], period: datetime, settings: Input) -> Delivery:
    before, label = name[: span[0]], name[slice(*span)]
    part = _PART.match(before)
    suite = (
        before[part.end() if part else 0 :].strip("_-. ")
        or name[span[1] :].split(".")[0].strip("_- ")
        or "suite"
    )
    day = settings.date.shifted(period)
    return Delivery(f"{suite}_{label}", suite, period, day, label, not settings.date.is_custom)


def _unpacked(entry: Entry, root: str, settings: Input) -> Delivery | None:
    """An unpacked delivery takes its folder's name."""
    if not _is_loose_hits(entry, settings):
        return None
    folder = posixpath.dirname(entry.path) or root
    own = posixpath.basename(folder)
    # Unpacked a second time, it is "NAME (2)" or, on macOS, "NAME 2".
    if delivery := _named(own, settings) or _named(stem_of(re.sub(r" \d+$", "", own)), settings):
        return delivery
    period = datetime.fromtimestamp(entry.modified // 10**9, UTC).replace(tzinfo=None)
    note = "No name gives its date, so file_date is the day the file was last changed."
    name = folder.replace("/", "_")
    return Delivery(name, name, period, settings.date.shifted(period), notes=[note])
