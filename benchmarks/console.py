"""The console's pages and a day of `sessions`, against DuckDB queries written for this one lake.

Both sides are warm, and are timed in CPU seconds. Each pair must give the same rows.
"""

import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from html import unescape
from operator import truediv
from pathlib import Path

from benchmarks import month_of_events
from benchmarks.harness import Peak
from benchmarks.month_of_events import PAGE, SESSION
from benchmarks.table import Row, cost
from piste.console import catalogue, evidence, recent, sandbox, traffic
from piste.console.context import Context
from piste.console.messages import Site
from piste.demo.schemas import CUSTOMER
from piste.lake import sql, visit_views
from piste.recovery.choice import CAUSE, Choice
from piste.runtime.options import Options, UpSettings
from support.console import serve

_AGENT = "contexts_com_snowplowanalytics_snowplow_ua_parser_context_1"
_SESSION_ID = f"coalesce({SESSION}[1].session_id, domain_sessionid)"
_DEVICE_ID = f"coalesce({SESSION}[1].user_id, domain_userid)"
_VIEW_ID = f"coalesce({PAGE}[1].id, event_id)"
_VIEW, _PING = "event_name = 'page_view'", "event_name = 'page_ping'"
_ORDER = "(epoch_ms(derived_tstamp)::HUGEINT << 50) + epoch_ms(dvce_created_tstamp)"
_VIEWS_FIRST = f"{_ORDER} - if({_VIEW}, 1::HUGEINT << 120, 0)"
_ORIGIN = ("useragent", "mkt_source", "mkt_medium", "refr_source", "refr_medium", "refr_urlhost")
_SOURCE_AND_MEDIUM = """
    coalesce(mkt_source, refr_source, if(refr_medium = 'internal', NULL, refr_urlhost), 'direct'),
    coalesce(mkt_medium, nullif(refr_medium, 'unknown'),
        if(refr_urlhost IS NULL, 'none', 'referral'))"""


def run(quick: bool) -> Iterator[Row]:
    for events in month_of_events.SIZES[: 2 if quick else 3]:
        data = month_of_events.folder(events)
        times = dict(_against_hand(data))
        (seconds, megabytes), pages = _served(data), [*times][:-2]
        worst = max(pages, key=lambda page: times[page][0] / times[page][1])
        ours, theirs = map(sum, zip(*map(times.get, pages), strict=True))
        counted, whole = times["counted"], times["whole"]
        ratios = (
            cost(ours / theirs, "SQL by hand", 1.5, "CPU"),
            cost(truediv(*times[worst]), f"it for the worst, {worst}", 1.5, "CPU"),
        )
        given = f"{events:,} events"
        yield Row("Console, five pages", given, f"{seconds:.2f} s over HTTP", ratios, megabytes)
        ratios = (
            cost(truediv(*counted), "SQL by hand, counted", 1.5, "CPU"),
            cost(truediv(*whole), "it, whole", 1.5, "CPU"),
        )
        yield Row("A day of `sessions`", given, f"{counted[0]:.2f} s; {whole[0]:.2f} s", ratios)


def _served(data: Path) -> tuple[float, float]:
    """The warm time that `piste console` takes to send the pages, and its peak memory."""
    with serve(data, "--schemas", data) as client, Peak(client.pid) as peak:
        client.sign_in()
        link = re.search(r"/event\?[^\"]+", client.get("/events/tail").data.decode())[0]
        paths = ("/", "/overview/flow", "/overview/lag", "/overview/visits", "/events")
        paths += ("/events/tail", unescape(link), "/failures", f"/schema?uri={CUSTOMER.uri}")
        statuses, seconds = _timed(lambda: {client.get(one).status for one in paths}, time.time)
    assert statuses == {200}
    return seconds, peak.megabytes


def _against_hand(data: Path) -> Iterator[tuple[str, tuple[float, float]]]:
    context, hand = Context(Site(Options(data, UpSettings()))), ByHand(data / "lake")
    period, day = traffic.PERIODS["24h"], datetime.now(UTC).date() - timedelta(days=10)
    start, week = period.start(), catalogue.volume_start()
    shown = recent.newest(context, context.table("events"), {})
    key, at = shown[0]["event_key"], shown[0]["collector_tstamp"]
    oldest_shown = min(at - timedelta(minutes=10), shown[-1]["collector_tstamp"])

    def overview():
        both = (traffic.good_events, traffic.failed_events)
        return [one(context, start, period.step) for one in both], traffic.visits(context, start)

    def tail():
        return [(*row.values(),) for row in recent.newest(context, context.table("events"), {})]

    def causes():
        found = evidence.summary(context, Choice(), 50).commonest
        return [(one.id, one.count, one.first, one.last, one.example.rule) for one in found]

    def query(text):
        with sandbox.connect(context) as lake:
            return sandbox.select(lake, text).to_arrow_table()

    sessions = f"FROM sessions WHERE start_date = '{day}'"
    pairs = {
        "Overview": (overview, lambda: (hand.charts(start), hand.visits(start))),
        "Live events": (tail, lambda: hand.tail(oldest_shown)),
        "one event": (
            lambda: recent.one(context, context.table("events"), key, at)["event_id"],
            lambda: hand.event(key, at),
        ),
        "Failures": (causes, hand.causes),
        "one schema": (
            lambda: dict(catalogue.volumes(context, [CUSTOMER], week)),
            lambda: hand.volume(week),
        ),
        "counted": (
            lambda: query(f"SELECT count(*) {sessions}"),
            lambda: hand.session_count(day),
        ),
        "whole": (
            lambda: query(f"{sessions} ORDER BY session_id"),
            lambda: hand.sessions(day),
        ),
    }
    for name, (ours, theirs) in pairs.items():
        (got, seconds), (wanted, floor) = _timed(ours), _timed(theirs)
        if hasattr(got, "columns"):
            got, wanted = ([one.to_pylist() for one in rows.columns] for rows in (got, wanted))
        assert got, name
        assert got == wanted, name
        yield name, (seconds, floor)


def _timed(work: Callable[[], object], clock=time.process_time) -> tuple[object, float]:
    """The best of up to five runs, and of fewer if they are slow."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 3:
        started, result = clock(), work()
        times.append(clock() - started)
    return result, min(times)


class ByHand:
    """It names just the files that it needs, and knows that the lake has only web events."""

    def __init__(self, lake: Path) -> None:
        self._lake, self._duck = lake, sql.open_duckdb()
        self._duck.execute("SET parquet_metadata_cache = true; SET enable_progress_bar = false")
        visit_views.create_macros(self._duck)

    def ask(self, query: str) -> list[tuple]:
        return self._duck.execute(query).fetchall()

    def files(self, first: date, last: date = date.max, table: str = "events") -> str:
        found = sorted((self._lake / table).rglob("part-*.parquet"))
        paths = [str(one) for one in found if str(first) <= one.parent.name[-10:] <= str(last)]
        return f"read_parquet({paths})"

    def since(self, start: datetime, table: str = "events") -> str:
        return f"{self.files(start.date(), table=table)} WHERE collector_tstamp >= '{start}'"

    def charts(self, start: datetime) -> list[dict]:
        step = f"(epoch_ms(collector_tstamp) - {int(start.timestamp())}000) // 1800000"
        sources = self.since(start), f"{self.since(start, 'failures')} AND resolved_at IS NULL"
        return [dict(self.ask(f"SELECT {step}, count(*) FROM {one} GROUP BY 1")) for one in sources]

    def visits(self, start: datetime) -> traffic.Visits:
        sources = self.ask(
            f"""SELECT count(*), {_SOURCE_AND_MEDIUM} FROM (
                SELECT {_firsts(_ORIGIN, "place")}, bool_or({_VIEW} OR {_PING}) AS seen
                FROM (SELECT *, {_VIEWS_FIRST} AS place FROM {self.since(start)})
                GROUP BY {_SESSION_ID})
            WHERE seen AND NOT is_bot(useragent) GROUP BY 2, 3 ORDER BY 1 DESC, 2, 3"""
        )
        pages = self.ask(
            f"""SELECT count(*), page_urlpath FROM (
                SELECT {_firsts(("page_urlpath", "useragent"), "derived_tstamp")}
                FROM {self.since(start)} AND {_VIEW} GROUP BY {_VIEW_ID})
            WHERE NOT is_bot(useragent) GROUP BY 2 ORDER BY 1 DESC, 2"""
        )
        totals = (sum(row[0] for row in rows) for rows in (sources, pages))
        return traffic.Visits(*totals, sources[: traffic.TOP], pages[: traffic.TOP])

    def tail(self, start: datetime) -> list[tuple]:
        return self.ask(
            f"""SELECT collector_tstamp, event_key, event_name, app_id, user_id, domain_userid,
                page_title, page_urlpath, se_category, se_action
            FROM {self.since(start)}
            ORDER BY collector_tstamp DESC, derived_tstamp DESC, event_key LIMIT 50"""
        )

    def event(self, key: str, at: datetime) -> str:
        query = f"""FROM {self.files(at.date(), at.date())}
            WHERE collector_tstamp = '{at}' AND event_key = '{key}' LIMIT 1"""
        return self._duck.sql(query).to_arrow_table().to_pylist()[0]["event_id"]

    def causes(self) -> list[tuple]:
        failures = self.files(date.min, table="failures")
        causes = self.ask(
            f"""SELECT {CAUSE}, count(*), min(collector_tstamp), max(collector_tstamp),
                arg_max(failure_id, collector_tstamp)
            FROM {failures} WHERE resolved_at IS NULL GROUP BY 1 ORDER BY 2 DESC, 1"""
        )
        ids = [cause[-1] for cause in causes]
        found = self.ask(
            f"SELECT failure_id, message, bad_row FROM {failures} WHERE failure_id IN {(*ids, '')}"
        )
        rules = {row[0]: row[1] for row in found}
        return [(*cause[:-1], rules[cause[-1]]) for cause in causes]

    def volume(self, start: datetime) -> dict:
        versions = f"[one._schema_version FOR one IN contexts_{CUSTOMER.column_suffix}]"
        each = f"SELECT unnest(list_distinct({versions})) AS version FROM {self.since(start)}"
        return dict(self.ask(f"SELECT version, count(*) FROM ({each}) GROUP BY 1"))

    def session_count(self, day: date):
        return self._duck.sql(
            f"""SELECT count(*) FROM (
                SELECT arg_min_null(useragent, {_VIEWS_FIRST}) AS useragent FROM {self._hits(day)}
                GROUP BY {_SESSION_ID} HAVING bool_or({_VIEW} OR {_PING}))
            WHERE NOT is_bot(useragent)"""
        ).to_arrow_table()

    def sessions(self, day: date):
        opening = (*_ORIGIN, "page_url", "page_title", "page_referrer", "mkt_campaign", "device")
        opening += ("browser", "os", "geo_country", "app_id", "platform", "source")
        return self._duck.sql(
            f"""WITH hits AS (
                SELECT *, {_SESSION_ID} AS session, {_DEVICE_ID} AS device, {_VIEW_ID} AS page,
                    {_ORDER} AS moment, {_VIEWS_FIRST} AS place,
                    moment + if({_VIEW}, 1::HUGEINT << 120, 0) AS views_last,
                    {_AGENT}[1].useragent_family AS browser, {_AGENT}[1].os_family AS os
                FROM {self._hits(day)}),
            grouped AS MATERIALIZED (
                SELECT session, {_firsts(opening, "place")},
                    min(derived_tstamp)
                        - to_seconds(if(arg_min({_PING}, moment), 5, 0)) AS started,
                    max(derived_tstamp) AS ended, {_distinct("page", _VIEW)} AS views,
                    {_distinct("event_id", "true")} AS events,
                    {_distinct("tr_orderid", "tr_orderid IS NOT NULL")} AS orders,
                    10 * {_distinct("page, epoch_ms(dvce_created_tstamp) // 10000", _PING)}
                        - 5 * {_distinct("page", _PING)} AS engaged,
                    arg_max_null(page_url, views_last) AS exit_page,
                    arg_max_null(page_title, views_last) AS exit_title,
                    arg_max(user_id, moment) AS user_id
                FROM hits GROUP BY session HAVING bool_or({_VIEW} OR {_PING})),
            logins AS (
                SELECT {_DEVICE_ID} AS device, arg_max(user_id,
                    (epoch_ms(collector_tstamp)::HUGEINT << 50) + epoch_ms(dvce_created_tstamp))
                    AS latest
                FROM {self.files(date.min)}
                WHERE user_id IS NOT NULL AND device IN (SELECT device FROM grouped) GROUP BY 1)
            SELECT session, DATE '{day}', started, ended, views, events, orders, engaged,
                views >= 2 OR engaged >= 20 OR orders > 0, page_url, page_title, exit_page,
                exit_title, device, user_id, coalesce(latest, device), page_referrer,
                {_SOURCE_AND_MEDIUM}, mkt_campaign, device_type(useragent, platform), browser, os,
                geo_country, app_id, platform, source
            FROM grouped LEFT JOIN logins USING (device)
            WHERE NOT is_bot(useragent) ORDER BY session"""
        ).to_arrow_table()

    def _hits(self, day: date) -> str:
        """The events of the sessions that start on a day. Ids and times alone find their files."""
        first, last = day - timedelta(days=3), day + timedelta(days=3)
        in_reach = f"derived_tstamp >= '{first}' AND derived_tstamp < '{last + timedelta(days=1)}'"
        on_day = f"derived_tstamp >= '{day}' AND derived_tstamp < '{day + timedelta(days=1)}'"
        self._duck.execute(
            f"""CREATE OR REPLACE TABLE started AS
            SELECT {_SESSION_ID} AS id, min(collector_date) AS low, max(collector_date) AS high
            FROM {self.files(first)} WHERE {in_reach}
                AND id IN (SELECT {_SESSION_ID} FROM {self.files(day)} WHERE {on_day})
            GROUP BY id HAVING min(derived_tstamp) >= '{day}'"""
        )
        [(low, high)] = self.ask("SELECT min(low), max(high) FROM started")
        theirs = f"{_SESSION_ID} IN (SELECT id FROM started)"
        return f"{self.files(low, high)} WHERE {in_reach} AND {theirs}"


def _distinct(values: str, among: str) -> str:
    return f"coalesce(list_unique(list(hash({values})) FILTER ({among})), 0)::BIGINT"


def _firsts(names: tuple[str, ...], order: str) -> str:
    return ", ".join(f"arg_min_null({name}, {order}) AS {name}" for name in names)
