"""The overview's figures. They read only the files that hold the chosen period."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from piste.console.context import Context, instant
from piste.lake import visit_views
from piste.recovery.choice import TIME

TOP = 7

Ranks = list[tuple[Any, ...]]
"""Each is a count, and then the names of what was counted."""


class Period(NamedTuple):
    label: str
    step: timedelta
    steps: int
    steps_per_tick: int

    def start(self) -> datetime:
        """So that the last step holds the present."""
        now = datetime.now(UTC)
        return (
            now - (now - datetime.fromtimestamp(0, UTC)) % self.step - self.step * (self.steps - 1)
        )


PERIODS = {
    "1h": Period("Hour", timedelta(minutes=1), 60, 15),
    "24h": Period("Day", timedelta(minutes=30), 48, 12),
    "7d": Period("Week", timedelta(hours=3), 56, 8),
    "30d": Period("Month", timedelta(days=1), 30, 7),
}


@dataclass(frozen=True)
class Visits:
    sessions: int
    views: int
    sources: Ranks
    pages: Ranks


def good_events(context: Context, start: datetime, step: timedelta) -> dict[int, int]:
    """How many were collected in each step from `start`."""
    if not (table := context.table("events")):
        return {}
    with context.reading(table, context.files(table, start), ["collector_tstamp"]) as lake:
        return dict(lake.execute(_by_step("events", "collector_tstamp", start, step)).fetchall())


def failed_events(context: Context, start: datetime, step: timedelta) -> dict[int, int]:
    """Likewise, of those that are still open."""
    if not (table := context.table("failures")):
        return {}
    files = [one for one in context.files(table) if one["partition.failure_date"] >= start.date()]
    with context.reading(table, files, ["collector_tstamp", "resolved_at"]) as lake:
        still_open = "(FROM failures WHERE resolved_at IS NULL)"
        return dict(lake.execute(_by_step(still_open, TIME, start, step)).fetchall())


def visits(context: Context, start: datetime) -> Visits:
    """Going by the events collected since `start`, and no others."""
    if not (table := context.table("events")):
        return Visits(0, 0, [], [])
    recent = f"(FROM events WHERE collector_tstamp >= {instant(start)})"
    by_source = visit_views.sessions_by_source(table.schema, recent)
    by_page = visit_views.views_by_page(table.schema, recent)
    named = [name for name in table.schema.names if name in by_source or name in by_page]
    with context.reading(table, context.files(table, start), named) as lake:
        (sessions, sources), (views, pages) = _top(lake, by_source), _top(lake, by_page)
    return Visits(sessions, views, sources, pages)


def _by_step(source: str, time: str, start: datetime, step: timedelta) -> str:
    first, width = round(start.timestamp() * 1e6), step // timedelta(microseconds=1)
    return f"""SELECT (epoch_us({time}) - {first}) // {width}, count(*) FROM {source}
        WHERE {time} >= {instant(start)} GROUP BY 1"""


def _top(lake: DuckDBPyConnection, counts: str) -> tuple[int, Ranks]:
    """The sum of a query's counts, and the largest of them."""
    query = f"SELECT *, sum(#1) OVER () FROM ({counts}) ORDER BY 1 DESC, 2, 3 LIMIT {TOP}"
    found = lake.execute(query).fetchall()
    return found[0][-1] if found else 0, [row[:-1] for row in found]
