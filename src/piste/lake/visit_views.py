"""`page_views`, `sessions` and `users`: views over `events`, so late events count at once.

A session's events may have been collected on any date. So each view first finds, from ids and
times alone, which partitions hold what started on a day. A filter on `start_date` reaches that
step, which opens no earlier partition than the log says it must. DuckDB then reads the other
columns from the partitions that it found.
"""

from collections.abc import Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection

from piste.lake.table import Table

_HEARTBEAT_SECONDS = 10
_MINIMUM_VISIT_SECONDS = 5
_LONGEST_DAYS = 3
_DAYS_TO_2100 = 47_482
_ANONYMOUS = "00000000-0000-0000-0000-000000000000"

_SNOWPLOW = "com_snowplowanalytics_snowplow"
_MOBILE = "com_snowplowanalytics_mobile"

# Cubot makes phones. Headless browsers and HTTP libraries stay in: tests and servers track too.
_MACROS = r"""
CREATE OR REPLACE MACRO utc_date(t) AS make_timestamp(epoch_us(t))::DATE;
CREATE OR REPLACE MACRO midnight(day) AS to_timestamp(day * 86400);
CREATE OR REPLACE MACRO is_bot(agent) AS coalesce(regexp_matches(replace(lower(agent), 'cubot', ''),
    'bot(\b|_)|crawl|spider|slurp|scraper|archiver|facebookexternalhit|mediapartners|lighthouse|'
    'pingdom|bingpreview|googleother|inspectiontool'), false);
CREATE OR REPLACE MACRO device_type(agent, platform) AS CASE
    WHEN regexp_matches(agent, 'iPad|Tablet') THEN 'tablet'
    WHEN platform = 'mob' OR regexp_matches(agent, 'Mobi|iPhone') THEN 'phone'
    WHEN contains(agent, 'Android') THEN 'tablet'
    WHEN platform = 'pc' OR regexp_matches(agent, 'Windows|Macintosh|X11') THEN 'desktop' END;
"""


def _distinct(value: str, among: str = "true") -> str:
    """DuckDB works out a `count(DISTINCT)` even for queries that never use it, but not this."""
    hashes = f"list(hash({value})) FILTER ({among} AND {value} IS NOT NULL)"
    return f"coalesce(list_unique({hashes}), 0)::BIGINT"


_HITS = "piste.visit_hits"
_IS_VIEW = "event_name IN ('page_view', 'screen_view')"
_IS_PING = "event_name = 'page_ping'"
_PINGED = "coalesce(view_id, page_url, '')"
_ENGAGED = f"""(
    {_HEARTBEAT_SECONDS} * {_distinct(f"({_PINGED}, beat)", _IS_PING)}
    - {_HEARTBEAT_SECONDS - _MINIMUM_VISIT_SECONDS} * {_distinct(_PINGED, _IS_PING)}
    + coalesce(round(sum(screen_seconds)), 0))::BIGINT"""

# Each is taken from the first view, or failing one from the first event.
_OPENING = (
    *("source", "app_id", "platform", "device_id", "page_url", "page_urlpath", "title"),
    *("page_referrer", "refr_urlhost", "refr_medium", "refr_source", "mkt_source", "mkt_medium"),
    *("mkt_campaign", "useragent", "browser", "os", "geo_country"),
)
_TRAFFIC_SOURCE = """coalesce(
    mkt_source, refr_source, if(refr_medium = 'internal', NULL, refr_urlhost), 'direct')"""
_TRAFFIC_MEDIUM = """coalesce(
    mkt_medium, nullif(refr_medium, 'unknown'), if(refr_urlhost IS NULL, 'none', 'referral'))"""
_WHO_AND_WHENCE = f"""device_id, user_id,
    coalesce(latest_user_id, device_id, user_id) AS stitched_user_id, page_referrer AS referrer,
    {_TRAFFIC_SOURCE} AS traffic_source,
    {_TRAFFIC_MEDIUM} AS traffic_medium,
    mkt_campaign AS campaign, device_type(useragent, platform) AS device_type, browser, os,
    geo_country AS country, app_id, platform, source"""


def create(connection: DuckDBPyConnection, events: Table) -> None:
    """They read the view `events`, which must show the same snapshot."""
    create_macros(connection)
    connection.execute("CREATE SCHEMA IF NOT EXISTS piste")
    lead = _lead(events)
    # A CTE is bound once, however often it is named. But DuckDB would store one that reads Arrow.
    hits = "hits" if events.folder.is_local else _HITS
    opening = f"WITH hits AS NOT MATERIALIZED (FROM {_HITS}) "
    views = {
        _HITS: _hits(events.schema),
        "page_views": opening + _page_views(hits, lead),
        "sessions": opening + _sessions(hits, lead),
        "users": _users(),
    }
    for name, query in views.items():
        # Binding now would add a quarter of a second to every query.
        connection.execute(f"CREATE VIEW IF NOT EXISTS {name} WITH (defer_binding) AS {query}")


def create_macros(connection: DuckDBPyConnection) -> None:
    connection.execute(_MACROS)


def sessions_by_source(events: pa.Schema, rows: str) -> str:
    """SQL that counts the sessions among some `rows` of events, in one pass, by the macros."""
    names = ["source", "useragent", "mkt_source", "mkt_medium"]
    names += ["refr_source", "refr_medium", "refr_urlhost"]
    return f"""SELECT count(*) AS sessions, {_TRAFFIC_SOURCE}, {_TRAFFIC_MEDIUM} FROM (
            SELECT {_opening(names)}, bool_or({_IS_VIEW} OR {_IS_PING}) AS is_seen
            FROM ({_hits(events, rows)})
            WHERE session_id IS NOT NULL AND derived_tstamp IS NOT NULL GROUP BY session_id)
        WHERE NOT is_bot(useragent) AND (is_seen OR source = 'adobe') GROUP BY 2, 3"""


def views_by_page(events: pa.Schema, rows: str) -> str:
    """Likewise, for the views of each path or screen."""
    page = "if(is_bot(useragent), NULL, coalesce(page_urlpath, title, ''))"
    return f"""SELECT count(*) AS views, page FROM (
            SELECT arg_min_null({page}, moment) AS page FROM ({_hits(events, rows)})
            WHERE {_IS_VIEW} AND derived_tstamp IS NOT NULL GROUP BY view_id)
        WHERE page IS NOT NULL GROUP BY 2"""


def _lead(events: Table) -> int:
    """The most days by which an event's time is ahead of its partition, going by the log."""
    leads = [0]
    for file in events.files():
        latest, day = file.get("max.derived_tstamp"), file["partition.collector_date"]
        if latest and day:
            leads.append((latest.date() - day).days)
        elif file.get("null_count.derived_tstamp", -1) != file["num_records"]:
            return _DAYS_TO_2100
    return max(leads)


def _opening(names: Sequence[str]) -> str:
    return ", ".join(f"arg_min_null({name}, views_first) AS {name}" for name in names)


def _hits(events: pa.Schema, rows: str = "events") -> str:
    """Every event, with the ids and values that web, mobile and Adobe events keep apart."""

    def field(column: str, name: str, kind: str = "VARCHAR") -> str:
        stored = events.field(column).type if column in events.names else pa.struct([])
        if pa.types.is_list(stored):
            column, stored = f"{column}[1]", stored.value_type
        return f"try_cast({f'{column}.{name}' if name in stored.names else 'NULL'} AS {kind})"

    client, agent = (f"contexts_{_SNOWPLOW}_{n}_1" for n in ("client_session", "ua_parser_context"))
    screen = f"unstruct_event_{_MOBILE}_screen_view_1"
    old_screen = f"unstruct_event_{_SNOWPLOW}_screen_view_1"
    foreground = field(f"contexts_{_MOBILE}_screen_summary_1", "foreground_sec", "DOUBLE")
    page = field(f"contexts_{_SNOWPLOW}_web_page_1", "id")
    # Adobe's uploads and summaries come from no visit.
    uploaded = f"{field('contexts_piste_adobe_hit_1', 'hit_source')} IN ('5', '7', '8', '9')"
    session = f"if({uploaded}, NULL, coalesce({field(client, 'session_id')}, domain_sessionid))"
    return f"""SELECT *, {session} AS session_id,
        coalesce(nullif({field(client, "user_id")}, '{_ANONYMOUS}'), domain_userid) AS device_id,
        CASE event_name
            WHEN 'screen_view' THEN coalesce({field(screen, "id")}, event_id)
            WHEN 'screen_end' THEN {field(f"contexts_{_MOBILE}_screen_1", "id")}
            WHEN 'page_view' THEN coalesce({page}, event_id)
            WHEN 'page_ping' THEN {page} END AS view_id,
        epoch_ms(coalesce(dvce_created_tstamp, derived_tstamp)) AS created,
        created // {1000 * _HEARTBEAT_SECONDS} AS beat,
        (epoch_ms(derived_tstamp)::HUGEINT * {1 << 50} + created) AS moment,
        if({_IS_VIEW}, moment - {1 << 120}, moment) AS views_first,
        if(event_name = 'screen_end', {foreground}, NULL) AS screen_seconds,
        coalesce({field(screen, "name")}, {field(old_screen, "name")}, page_title) AS title,
        coalesce({field(agent, "useragent_family")}, br_name) AS browser,
        coalesce({field(agent, "os_family")}, os_name) AS os
    FROM {rows}"""


def _grouped(hits: str, lead: int, key: str, aggregates: str, starts_it: str = "true") -> str:
    """A row for each `key` that no bot made, joined to its device's latest user."""
    # With no WHERE in the last join, DuckDB leaves it out of queries that stitch no user.
    opening = _opening(_OPENING)
    return f"""(
        SELECT start_date, {key}, {opening}, {aggregates}, max(derived_tstamp) AS end_tstamp,
            arg_max(user_id, moment) AS user_id, {_ENGAGED} AS engaged_seconds
        FROM {hits} JOIN ({_partitions(hits, lead, key, starts_it)}) USING ({key}, collector_date)
        WHERE derived_tstamp >= earliest AND derived_tstamp < latest GROUP BY start_date, {key})
    LEFT JOIN (
        SELECT device_id,
            arg_max(user_id, epoch_ms(collector_tstamp)::HUGEINT * {1 << 50} + created)
                AS latest_user_id
        FROM {hits} GROUP BY device_id) USING (device_id)
    WHERE NOT is_bot(useragent)"""


def _partitions(hits: str, lead: int, key: str, starts_it: str) -> str:
    """For each `key`, the day on which it starts and the partitions that hold its events."""
    days = f"""SELECT DATE '1970-01-01' + day::INTEGER AS start_date,
            midnight(day) AS opens, midnight(day + 1) AS closes,
            midnight(day - {_LONGEST_DAYS}) AS earliest,
            midnight(day + {_LONGEST_DAYS + 1}) AS latest
        FROM range({_DAYS_TO_2100}) days(day)"""
    # The comparisons with times look redundant, but they are what lets DuckDB skip files.
    seen = f"""SELECT DISTINCT {key} AS id, start_date, earliest, latest
        FROM {hits} JOIN ({days}) ON utc_date(derived_tstamp) = start_date
            AND derived_tstamp >= opens AND derived_tstamp < closes
            AND collector_date >= start_date - {lead}
        WHERE {starts_it}"""
    return f"""SELECT id AS {key}, start_date, earliest, latest,
            unnest(list_distinct(list(collector_date))) AS collector_date
        FROM {hits} JOIN ({seen}) ON {key} = id
            AND derived_tstamp >= earliest AND derived_tstamp < latest
            AND collector_date >= start_date - {lead + _LONGEST_DAYS}
        GROUP BY id, start_date, earliest, latest
        HAVING utc_date(min(derived_tstamp) FILTER ({starts_it})) = start_date"""


def _page_views(hits: str, lead: int) -> str:
    seen = "(max(pp_yoffset_max)::BIGINT + max(br_viewheight)) / nullif(max(doc_height), 0)"
    aggregates = f"""arg_min_null(session_id, views_first) AS session_id,
        arg_min(derived_tstamp, views_first) AS start_tstamp,
        round(100 * {seen}) AS depth"""
    return f"""SELECT view_id, session_id, start_date, start_tstamp, end_tstamp, page_url,
        page_urlpath AS page_path, title AS page_title, engaged_seconds,
        if(depth > 100, 100, if(depth < 0, 0, depth))::INTEGER AS scroll_depth, {_WHO_AND_WHENCE}
    FROM {_grouped(hits, lead, "view_id", aggregates, _IS_VIEW)}"""


def _sessions(hits: str, lead: int) -> str:
    last_view = f"if({_IS_VIEW}, moment + {1 << 120}, moment)"
    aggregates = f"""min(derived_tstamp) AS first_event,
        arg_min_null(event_name, moment) AS first_event_name,
        arg_max_null(page_url, {last_view}) AS exit_page,
        arg_max_null(title, {last_view}) AS exit_title,
        {_distinct("view_id", _IS_VIEW)} AS views, {_distinct("event_id")} AS events,
        bool_or({_IS_VIEW} OR {_IS_PING}) AS is_seen, {_distinct("tr_orderid")} AS orders"""
    lead_in = f"to_seconds(if(first_event_name = 'page_ping', {_MINIMUM_VISIT_SECONDS}, 0))"
    return f"""SELECT session_id, start_date, first_event - {lead_in} AS start_tstamp, end_tstamp,
        views, events, orders, engaged_seconds,
        views >= 2 OR engaged_seconds >= 20 OR orders > 0 AS is_engaged,
        page_url AS landing_page, title AS landing_title, exit_page, exit_title, {_WHO_AND_WHENCE}
    FROM {_grouped(hits, lead, "session_id", aggregates)}
        AND (is_seen OR source = 'adobe')"""


def _users() -> str:
    firsts = ("landing_page", "traffic_source", "traffic_medium", "campaign")
    lasts = ("device_type", "country")
    return f"""SELECT stitched_user_id,
        min(start_tstamp) AS first_seen, max(end_tstamp) AS last_seen,
        count(*) AS sessions, sum(views)::BIGINT AS views, sum(orders)::BIGINT AS orders,
        sum(engaged_seconds)::BIGINT AS engaged_seconds, count(DISTINCT device_id) AS devices,
        bool_or(stitched_user_id IS DISTINCT FROM device_id) AS is_known,
        {", ".join(f"arg_min_null({name}, start_tstamp) AS first_{name}" for name in firsts)},
        {", ".join(f"arg_max_null({name}, start_tstamp) AS last_{name}" for name in lasts)}
    FROM sessions WHERE stitched_user_id IS NOT NULL GROUP BY stitched_user_id"""
