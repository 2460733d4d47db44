"""Sorts a folder's files into deliveries, by their names alone."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase

from piste.adobe.feed import Input
from piste.storage import Entry

_PART = re.compile(r"(\d{2,4})-(?=.)")
_STANDARD = re.compile(
    r".+_(\d{4}-\d\d-\d\d(?:-\d{6})?|\d{8}(?:-\d{6})?)"
    r"(?:-lookup_data)?(?:\.(?:tsv|tar|tgz|gz|bz2|zip|txt|fin))*"
)
_ANY_DATE = re.compile(r"\d{6}|\d\d[-_.]\d\d[-_.]\d\d")


@dataclass
class Delivery:
    name: str
    suite: str
    period: datetime
    date: date
    label: str = ""
    """The period, as the file names spell it."""
    data: list[Entry] = field(default_factory=list)
    lookups: list[Entry] = field(default_factory=list)
    manifest: Entry | None = None
    marked: bool = False
    """It has a manifest or a legacy marker."""
    expects_mark: bool = False
    in_transit: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def repeated(self) -> list[str]:
        """Files that would load the same part twice."""
        stems = [re.sub(r"(\.(tsv|tar|tgz|gz|bz2|zip))+$", "", entry.name) for entry in self.data]
        counts = Counter(stems)
        return [
            entry.path for entry, stem in zip(self.data, stems, strict=True) if counts[stem] > 1
        ]

    @property
    def skipped_parts(self) -> list[int]:
        numbers = {part_number(entry) for entry in self.data}
        return [n for n in range(1, max(numbers, default=0)) if n not in numbers]


def part_number(entry: Entry) -> int:
    return int(match[1]) if (match := _PART.match(entry.name)) else 0


def discover(entries: list[Entry], root: str, settings: Input) -> tuple[list[Delivery], list[str]]:
    """The deliveries, oldest first, and the files that belong to none. `root` names the folder."""
    entries = [entry for entry in entries if not entry.name.startswith(".")]
    found: dict[str, Delivery] = {}
    rest: list[Entry] = []
    unpacked: dict[str, Delivery] = {}
    for entry in entries:
        name = entry.name.removesuffix(".part")
        if not name.endswith(".fin") and not fnmatchcase(name, settings.lookups.pattern):
            delivery = _named(name, settings)
            if not delivery and fnmatchcase(name.removesuffix(".gz"), settings.event_pattern):
                folder = posixpath.dirname(entry.path)
                delivery = unpacked.setdefault(folder, _of_folder(folder or root, entry, settings))
                name = name if _wanted(name, settings) else delivery.name
            if delivery and not _is_manifest(name, settings):
                if _wanted(name, settings):
                    delivery = found.setdefault(delivery.name, delivery)
                    if entry.name.endswith(".part"):
                        delivery.in_transit.append(entry.name)
                    else:
                        delivery.data.append(entry)
                continue
        rest.append(entry)

    suites = {delivery.suite for delivery in found.values()}
    strays = []
    for entry in sorted(rest, key=lambda entry: not entry.name.endswith(".txt")):
        name, folder = entry.name.removesuffix(".part"), posixpath.dirname(entry.path)
        is_lookup = fnmatchcase(name, settings.lookups.pattern)
        named = _named(name, settings) or _standard(name, settings)
        if named and (named.name in found or not is_lookup):
            if settings.source_pattern == "*" or named.suite in suites:
                found.setdefault(named.name, named)
            if named.name not in found:
                continue  # Another feed's.
            owners = [found[named.name]]
        elif is_lookup and name.count("-lookup_data.") and named:
            if settings.source_pattern != "*" and named.suite not in suites:
                continue
            owners = [found.setdefault(named.name, named)]
        elif is_lookup:
            shared = not _ANY_DATE.search(name)
            owners = [one for one in found.values() if shared or (one.label and one.label in name)]
            owners = [one for one in owners if one.suite in name] or owners
        else:
            is_table = name.removesuffix(".gz").endswith(".tsv")
            owners = [unpacked[folder]] if folder in unpacked and is_table else []
            is_lookup = True
        for owner in owners:
            _attach(owner, entry, is_lookup)
        if not owners and _wanted(name, settings):
            strays.append(entry.path)

    deliveries = sorted(found.values(), key=lambda one: (one.period, one.name))
    marking: set[str] = set()
    for delivery in deliveries:
        delivery.data.sort(key=lambda entry: (part_number(entry), entry.path))
        delivery.expects_mark = settings.manifest == "required" or (
            settings.manifest == "auto" and delivery.suite in marking
        )
        if delivery.marked:
            marking.add(delivery.suite)
    return deliveries, strays


def _attach(delivery: Delivery, entry: Entry, is_lookup: bool) -> None:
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


def _is_manifest(name: str, settings: Input) -> bool:
    return name.endswith(".txt") and not settings.source_pattern.endswith(".txt")


def _named(name: str, settings: Input) -> Delivery | None:
    if not settings.date.is_custom:
        return _standard(name, settings)
    if not (span := settings.date.span(name)):
        return None
    try:
        return _delivery(name, span, settings.date.parse(name[slice(*span)]), settings)
    except ValueError:
        return None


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
        or name[span[1] :].strip("_-. ").split(".")[0]
    )
    return Delivery(f"{suite}_{label}", suite, period, settings.date.shifted(period), label)


def _of_folder(folder: str, entry: Entry, settings: Input) -> Delivery:
    """An unpacked delivery takes its folder's name."""
    if delivery := _named(posixpath.basename(folder), settings):
        return delivery
    period = datetime.fromtimestamp(entry.modified // 10**9, UTC).replace(tzinfo=None)
    note = "No name gives its date, so file_date is the day the file was last changed."
    name = folder.replace("/", "_")
    return Delivery(name, name, period, settings.date.shifted(period), notes=[note])
