"""The SQL that makes an event of each countable hit. Its ids are stored, so they never change."""

import re
from uuid import NAMESPACE_URL, uuid5

from piste.adobe.rules import Rules
from piste.lake import sql
from piste.version import __version__

NAMESPACE = uuid5(NAMESPACE_URL, "piste:adobe")
_SNOWPLOW = "com.snowplowanalytics.snowplow"
LINK_CLICK = f"iglu:{_SNOWPLOW}/link_click/jsonschema/1-0-1"
LINK_COLUMN = "unstruct_event_com_snowplowanalytics_snowplow_link_click_1"

_PREFIX = "".join(f"\\x{byte:02X}" for byte in NAMESPACE.bytes)
MACROS = f"""
CREATE MACRO as_uuid5(h) AS concat(h[1:8], '-', h[9:12], '-5', h[14:16], '-',
    '89ab89ab89ab89ab'[strpos('0123456789abcdef', h[17])], h[18:20], '-', h[21:32]);
CREATE MACRO digest(name) AS sha1('{_PREFIX}'::BLOB || encode(name));
CREATE MACRO yes_or_no(s) AS CASE s WHEN 'Y' THEN true WHEN 'N' THEN false END;
"""
_VARIABLE = re.compile(r"(?:post_)?((?:evar|prop|hier|mvvar)\d+|channel)")
_COPIED = {
    "v_tracker": "code_ver",
    "user_id": "cust_visid",
    "page_title": "pagename",
    "page_referrer": "referrer",
    "mkt_campaign": "campaign",
    "useragent": "user_agent",
    "ip_domain": "domain",
    "geo_city": "geo_city",
    "geo_zipcode": "geo_zip",
    "br_colordepth": "c_color",
}
DECODED = {"browser": "browser", "os": "operating_systems", "resolution": "resolution"}
"""Columns of ids, and their lookups. The query reads each from a table called `names_COLUMN`."""


def query(rules: Rules) -> str:
    """Reads `hits`, `countries` and the tables of names."""
    value, raw = rules.value, rules.raw
    screen = f"coalesce({value('s_resolution')}, resolution_name)"
    target, cloud_id, languages = map(value, ("page_event_var1", "mcvisid", "accept_language"))
    fields = {field: value(column) for field, column in _COPIED.items()} | {
        "event_id": "as_uuid5(_hit)",
        "event_key": "_hit[1:32]",
        "delivery": "delivery",
        "source": "'adobe'",
        "app_id": f"coalesce({value('username')}, suite)",
        "platform": f"if({value('mobileappid')} IS NULL, 'web', 'mob')",
        "v_etl": sql.text(f"piste-{__version__}"),
        "collector_tstamp": "_received",
        "collector_date": "make_timestamp(epoch_us(_received))::DATE",
        "derived_tstamp": rules.happened(),
        "true_tstamp": f"adobe_time({rules.sent('cust_hit_time_gmt')})",
        "event": "_kind",
        "event_vendor": f"if(_kind = 'struct', 'com.google.analytics', '{_SNOWPLOW}')",
        "event_name": "if(_kind = 'struct', 'event', if(_kind = 'unstruct', 'link_click', _kind))",
        "event_format": "'jsonschema'",
        "event_version": "if(_kind = 'unstruct', '1-0-1', '1-0-0')",
        "se_category": "CASE WHEN _kind = 'struct' THEN _type END",
        "se_action": f"CASE WHEN _kind = 'struct' THEN {value('page_event_var2')} END",
        LINK_COLUMN: f"CASE WHEN _kind = 'unstruct' THEN {{target_url: {target}}} END",
        "domain_userid": rules.visitor(),
        "network_userid": f"CASE WHEN ltrim({cloud_id}, '0') <> '' THEN {cloud_id} END",
        "domain_sessionid": "as_uuid5(_visit)",
        "domain_sessionidx": f"try_cast({raw('visit_num')} AS INTEGER)",
        "page_url": f"coalesce({value('page_url')}, {rules.sent('page_url')})",
        "user_ipaddress": f"coalesce({value('ip')}, {value('ipv6')})",
        "geo_country": "alpha_2",
        "geo_region": f"upper({value('geo_region')})",
        "br_name": "browser_name",
        "os_name": "os_name_",
        "br_lang": f"nullif(trim(split_part(split_part({languages}, ',', 1), ';', 1)), '')",
        "br_viewwidth": f"try_cast({raw('browser_width')} AS INTEGER)",
        "br_viewheight": f"try_cast({raw('browser_height')} AS INTEGER)",
        "br_cookies": f"yes_or_no({raw('cookies')})",
        "br_features_java": f"yes_or_no({raw('java_enabled')})",
        "dvce_screenwidth": f"try_cast(split_part({screen}, 'x', 1) AS INTEGER)",
        "dvce_screenheight": f"try_cast(split_part({screen}, 'x', 2) AS INTEGER)",
        "tr_orderid": f"CASE WHEN {rules.is_order()} THEN {value('purchaseid')} END",
        "tr_total": f"try_cast({rules.order_total('price')} AS DECIMAL(18, 2))",
        **_entities(rules),
    }
    kind = f"""CASE WHEN {rules.is_page_view()} THEN 'page_view'
        WHEN _type IN ('download_link', 'exit_link') AND {target} IS NOT NULL
        THEN 'unstruct' ELSE 'struct' END"""
    return f"""SELECT {", ".join(f"{sql_} AS {sql.name(name)}" for name, sql_ in fields.items())}
        FROM (SELECT *, {kind} AS _kind FROM (
            SELECT *, digest({rules.key()}) AS _hit, {rules.received()} AS _received,
                CASE WHEN {rules.visitor()} IS NOT NULL THEN digest({rules.visit()}) END AS _visit,
                {_hit_type(rules)} AS _type
            FROM hits WHERE {rules.countable()}))
        LEFT JOIN countries ON alpha_3 = {raw("geo_country")}
        LEFT JOIN names_browser b(_id, browser_name) ON b._id = {raw("browser")}
        LEFT JOIN names_os o(_id, os_name_) ON o._id = {raw("os")}
        LEFT JOIN names_resolution r(_id, resolution_name) ON r._id = {raw("resolution")}"""


def _hit_type(rules: Rules) -> str:
    code = f"coalesce({rules.raw('page_event')}, '0')"
    links = ("custom_link", "download_link", "exit_link")
    first = 100 if "post_page_event" in rules.delivered else 10
    cases = " ".join(f"WHEN '{number}' THEN '{name}'" for number, name in enumerate(links, first))
    return f"CASE {code} WHEN '0' THEN 'page_call' {cases} ELSE 'page_event_' || {code} END"


def _entities(rules: Rules) -> dict[str, str]:
    version = "_schema_version := '1-0-0'"
    names = dict.fromkeys(
        match[1] for name in rules.delivered if (match := _VARIABLE.fullmatch(name))
    )
    pairs = [
        f"struct_pack({version}, name := '{name}', value := {rules.value(name)})"
        for name in names
        if not rules.raw(name).startswith("NULL")
    ] or [f"struct_pack({version}, name := '', value := NULL::VARCHAR)"]
    kept = ("hitid_high", "hitid_low", "visit_page_num", "hit_source", "duplicate_purchase")
    hit = ", ".join(f"{name} := {rules.raw(name)}" for name in kept)
    versioned = f"lambda one: struct_insert(one, {version})"
    lists = {
        "hit": f"[struct_pack({version}, suite := suite, type := _type, {hit})]",
        "variable": f"list_filter([{', '.join(pairs)}], lambda v: v.value IS NOT NULL)",
        "event": f"list_transform(adobe_events({rules.raw('event_list')}), {versioned})",
        "product": f"list_transform(adobe_products({rules.raw('product_list')}), {versioned})",
    }
    return {f"contexts_piste_adobe_{name}_1": items for name, items in lists.items()}
