"""Adobe's counting rules, as SQL over whichever columns a delivery has."""

from collections.abc import Collection

from piste.adobe.store import Record
from piste.lake import sql

_NULL = "NULL::VARCHAR"


class Rules:
    def __init__(self, record: Record, stored: Collection[str] | None = None) -> None:
        """`stored` are the columns of the file at hand, which leaves out those with no values."""
        self.delivered = dict.fromkeys(record.columns.split("\t"))
        self._stored = self.delivered if stored is None else stored
        self._zone = record.time_zone
        self.used = {"suite": None, "delivery": None}
        """The columns that the SQL handed out so far reads."""

    def has(self, *names: str) -> bool:
        return all(name in self.delivered or f"post_{name}" in self.delivered for name in names)

    def sent(self, name: str) -> str:
        if name not in self._stored:
            return _NULL
        self.used[name] = None
        return sql.name(name)

    def raw(self, name: str) -> str:
        """The processed value, which reports use, or failing that column the value as sent."""
        return self.sent(f"post_{name}" if f"post_{name}" in self.delivered else name)

    def value(self, name: str) -> str:
        """The same, without Adobe's stand-ins for nothing."""
        if (raw := self.raw(name)) == _NULL:
            return raw
        return f"CASE WHEN NOT ({raw} ^@ '::hash::' OR {raw} = '::empty::') THEN {raw} END"

    def missing(self) -> list[str]:
        """What the delivery lacks, to tell its hits apart and place them in time."""
        missing = []
        if not self.has("hitid_high", "hitid_low") and not self.has(
            "visid_high", "visid_low", "visit_num", "visit_page_num"
        ):
            missing.append(
                "hitid_high and hitid_low "
                "(or post_visid_high, post_visid_low, visit_num and visit_page_num)"
            )
        if not (
            self.has("hit_time_gmt")
            or self.has("cust_hit_time_gmt")
            or (self._zone and self.has("date_time"))
        ):
            missing.append(
                "hit_time_gmt (or post_cust_hit_time_gmt, or date_time and input.timeZone)"
            )
        return missing

    def joined(self, *names: str) -> str:
        parts = (f"coalesce({self.raw(name)}, '')" for name in names)
        return f"concat_ws('|', suite, {', '.join(parts)})"

    def visit(self) -> str:
        return self.joined("visid_high", "visid_low", "visit_num", "visit_start_time_gmt")

    def visitor(self) -> str:
        return f"({self.raw('visid_high')} || '-' || {self.raw('visid_low')})"

    def key(self) -> str:
        by_id = self.joined("hitid_high", "hitid_low", "visit_num", "visit_page_num")
        second = f"epoch({self.happened()})::BIGINT"
        by_place = f"concat_ws('|', {self.visit()}, {self.raw('visit_page_num')}, {second})"
        which_visit = f"coalesce({self.raw('visit_num')}, {second}::VARCHAR)"
        needed = (self.visitor(), which_visit, self.raw("visit_page_num"))
        is_placed = " AND ".join(f"{part} IS NOT NULL" for part in needed)
        # Hits that cannot be told apart all count.
        by_place = f"CASE WHEN {is_placed} THEN {by_place} ELSE uuid()::VARCHAR END"
        if not self.has("hitid_high", "hitid_low"):
            return by_place  # Many hits share one half of an id.
        has_id = f"coalesce({self.raw('hitid_high')}, {self.raw('hitid_low')}) IS NOT NULL"
        return f"CASE WHEN {has_id} THEN {by_id} ELSE {by_place} END"

    def received(self) -> str:
        return f"coalesce(adobe_time({self.raw('hit_time_gmt')}), {self.happened()})"

    def happened(self) -> str:
        times = [f"adobe_time({self.raw(name)})" for name in ("cust_hit_time_gmt", "hit_time_gmt")]
        if self._zone:
            times.append(f"timezone({sql.text(self._zone)}, {self._local()})")
        return f"coalesce({', '.join(times)})"

    def day(self) -> str:
        local = f"timezone({sql.text(self._zone or 'UTC')}, {self.happened()})"
        return f"coalesce({self._local()}, {local})::DATE"

    def countable(self) -> str:
        background = f"coalesce({self.raw('customer_perspective')}, '0') <> '0'"
        if not self.has("customer_perspective"):
            background = f"coalesce({self.raw('visit_num')}, '') = '0'"
        return f"(coalesce({self.raw('exclude_hit')}, '0') = '0' AND NOT {background})"

    def from_a_visitor(self) -> str:
        return f"coalesce({self.raw('hit_source')}, '') NOT IN ('5', '7', '8', '9')"

    def is_page_view(self) -> str:
        named = f"coalesce({self.raw('pagename')}, {self.raw('page_url')}) IS NOT NULL"
        if self.delivered.keys() >= {"post_pagename", "post_page_url"}:
            return f"({named})"
        # Only the processed columns are blanked on link hits.
        return f"({named} AND coalesce({self.raw('page_event')}, '0') = '0')"

    def is_order(self) -> str:
        return f"""(coalesce(regexp_matches({self.raw("event_list")}, '(^|,)1($|[,=:])'), false)
            AND coalesce({self.raw("duplicate_purchase")}, '') <> '1'
            AND coalesce({self.raw("hit_source")}, '') NOT IN ('5', '8', '9'))"""

    def order_total(self, field: str) -> str:
        """Of `quantity` or `price`. A price is already the total of its line."""
        lines = f"list_transform(adobe_products({self.raw('product_list')}), lambda x: x.{field})"
        return f"CASE WHEN {self.is_order()} THEN list_sum({lines}) END"

    def _local(self) -> str:
        return f"try_cast({self.raw('date_time')} AS TIMESTAMP)"
