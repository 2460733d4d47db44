"""The figures to hold against Adobe's own reports."""

import logging
import os
from datetime import date

from duckdb import DuckDBPyRelation

from piste.adobe.feed import Feed
from piste.adobe.rules import Rules
from piste.adobe.store import Record, Store
from piste.errors import PisteError
from piste.lake import sql
from piste.lake.location import Lake
from piste.lake.query import connect

log = logging.getLogger(__name__)

_NEEDS = {
    "visitors": ("visid_high", "visid_low"),
    "visits": ("visid_high", "visid_low", "visit_num"),
    "page views": ("pagename",),
    "orders": ("event_list",),
    "units and revenue": ("event_list", "product_list"),
}


def report(
    data: str | os.PathLike[str] = "piste-data",
    feed: Feed | None = None,
    *,
    first: date | None = None,
    last: date | None = None,
    lake: str | None = None,
) -> DuckDBPyRelation:
    """Visitors, visits, page views, orders, units and revenue, by suite and the suite's own day."""
    qualified = (feed or Feed()).outputs.qualified
    location = Lake.to_read(data, lake)
    stores = Store.every(location)
    records = [one for store in stores if store.qualified == qualified for one in store.records()]
    alike: dict[tuple[str, str | None], list[Record]] = {}
    for record in records:
        if not record.loaded_at:
            log.warning("%s is not fully loaded, so its days may be short.", record.delivery)
        if record.hits:
            alike.setdefault((record.columns, record.time_zone), []).append(record)
    if not alike:
        raise PisteError(
            f"There are no hits in {'.'.join(qualified)} under {lake or data}. "
            "Run `piste adobe load`, or check --data and --table."
        )
    hits = " UNION ALL ".join(_facts(sql.name(*qualified), group) for group in alike.values())
    return connect(location).sql(
        f"""SELECT day, suite, count(DISTINCT visitor) AS visitors, count(DISTINCT visit) AS visits,
            count(*) FILTER (is_page_view) AS page_views, count(*) FILTER (is_order) AS orders,
            coalesce(sum(units), 0)::BIGINT AS units,
            coalesce(sum(revenue), 0)::DECIMAL(38, 2) AS revenue
        FROM (SELECT DISTINCT ON (key) * FROM ({hits}) ORDER BY key, delivery)
        WHERE day IS NULL OR day BETWEEN DATE '{first or date.min}' AND DATE '{last or date.max}'
        GROUP BY ALL ORDER BY day, suite"""
    )


def _facts(table: str, records: list[Record]) -> str:
    rules = Rules(records[0])
    for figure, needs in _NEEDS.items():
        if lacking := [name for name in needs if not rules.has(name)]:
            log.warning(
                "%s lacks %s, so %s may be short.", records[0].delivery, ", ".join(lacking), figure
            )
    by_visitor = f"{rules.from_a_visitor()} AND {rules.visitor()} IS NOT NULL"
    deliveries = ", ".join(sql.text(record.delivery) for record in records)
    return f"""SELECT {rules.key()} AS key, suite, delivery, {rules.day()} AS day,
        CASE WHEN {by_visitor} THEN {rules.visitor()} END AS visitor,
        CASE WHEN {by_visitor} THEN {rules.visit()} END AS visit,
        {rules.is_page_view()} AS is_page_view, {rules.is_order()} AS is_order,
        {rules.order_total("quantity")} AS units, {rules.order_total("price")} AS revenue
        FROM {table} WHERE delivery IN ({deliveries}) AND {rules.countable()}"""
