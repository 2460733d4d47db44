"""What a source holds, without loading it."""

import os
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pytz

from piste.adobe import text
from piste.adobe.discovery import HEADERS, Delivery
from piste.adobe.feed import Feed
from piste.adobe.source import Plan, Source
from piste.errors import PisteError


@dataclass(frozen=True)
class Found:
    name: str
    suite: str
    date: date
    parts: int
    columns: list[str]
    status: str


@dataclass(frozen=True)
class Inspection:
    deliveries: list[Found]
    gaps: list[tuple[str, datetime, datetime]]
    """A suite, and the first and last period of a run with no delivery."""
    ignored: list[str]


def inspect(
    source: str | os.PathLike[str] | None = None,
    feed: Feed | None = None,
    *,
    first: date | None = None,
    last: date | None = None,
) -> Inspection:
    opened = Source(source, feed := feed or Feed())
    deliveries, strays = opened.deliveries(first, last)
    with TemporaryDirectory() as scratch:
        found = [_examine(opened, delivery, Path(scratch)) for delivery in deliveries]
    return Inspection(found, _gaps(deliveries, feed.input.time_zone), strays)


def _examine(source: Source, delivery: Delivery, scratch: Path) -> Found:
    columns: list[str] = []
    try:
        plan = source.plan(delivery, scratch)
        columns = source.configured_columns() or _header(source, plan, scratch)
        status = f"waiting for {', '.join(plan.awaited)}" if plan.awaited else "ready"
    except PisteError as error:
        status = str(error)
    return Found(delivery.name, delivery.suite, delivery.date, len(delivery.data), columns, status)


def _header(source: Source, plan: Plan, scratch: Path) -> list[str]:
    for entry in plan.lookups + plan.data[:1]:
        with source.fetch(plan, entry, scratch) as file:
            for member in source.members(plan, entry, file):
                if member.name == HEADERS:
                    return text.column_names(source.small_text(member.content))
    return []


def _gaps(deliveries: list[Delivery], zone: str | None) -> list[tuple[str, datetime, datetime]]:
    gaps = []
    for suite in sorted({delivery.suite for delivery in deliveries}):
        periods = [one.period for one in deliveries if one.suite == suite and one.label]
        step = timedelta(hours=1 if any(period.hour for period in periods) else 24)
        gaps += [(suite, a + step, b - step) for a, b in pairwise(periods) if b - a >= 2 * step]
    return [gap for gap in gaps if not (zone and gap[1] == gap[2] and _is_skipped(gap[1], zone))]


def _is_skipped(time: datetime, zone: str) -> bool:
    """By clocks going forward. A daily feed's midnight may be, and its day is still owed."""
    clocks = pytz.timezone(zone)
    return bool(time.hour) and clocks.normalize(clocks.localize(time)).replace(tzinfo=None) != time
