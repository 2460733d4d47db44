"""The 131 atomic fields: the one table that parsing, TSV and the lake's columns derive from."""

from enum import Enum, auto
from typing import Annotated, NamedTuple, get_args

import msgspec

UUID_PATTERN = "[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{12}"


class Kind(Enum):
    TEXT = auto()
    INTEGER = auto()
    FLOAT = auto()
    DECIMAL = auto()
    MONEY = auto()
    BOOLEAN = auto()
    TIME = auto()
    JSON = auto()


class Spec(NamedTuple):
    kind: Kind
    parameters: str = ""
    """The tracker parameters that set the field, separated by spaces."""
    limit: int | None = None
    """The longest value, in UTF-16 code units."""


class Event(msgspec.Struct, gc=False):
    """An enriched event. Each field holds its TSV text, so the empty string is null."""

    app_id: Annotated[str, Spec(Kind.TEXT, "aid", limit=255)] = ""
    platform: Annotated[str, Spec(Kind.TEXT, "p", limit=255)] = ""
    etl_tstamp: Annotated[str, Spec(Kind.TIME)] = ""
    collector_tstamp: Annotated[str, Spec(Kind.TIME)] = ""
    dvce_created_tstamp: Annotated[str, Spec(Kind.TIME, "dtm")] = ""
    event: Annotated[str, Spec(Kind.TEXT, "e", limit=128)] = ""
    event_id: Annotated[str, Spec(Kind.TEXT, "eid", limit=36)] = ""
    txn_id: Annotated[str, Spec(Kind.INTEGER, "tid")] = ""
    name_tracker: Annotated[str, Spec(Kind.TEXT, "tna", limit=128)] = ""
    v_tracker: Annotated[str, Spec(Kind.TEXT, "tv", limit=100)] = ""
    v_collector: Annotated[str, Spec(Kind.TEXT, "cv", limit=100)] = ""
    v_etl: Annotated[str, Spec(Kind.TEXT, limit=100)] = ""
    user_id: Annotated[str, Spec(Kind.TEXT, "uid", limit=255)] = ""
    user_ipaddress: Annotated[str, Spec(Kind.TEXT, "ip", limit=128)] = ""
    user_fingerprint: Annotated[str, Spec(Kind.TEXT, "fp", limit=128)] = ""
    domain_userid: Annotated[str, Spec(Kind.TEXT, "duid", limit=128)] = ""
    domain_sessionidx: Annotated[str, Spec(Kind.INTEGER, "vid")] = ""
    network_userid: Annotated[str, Spec(Kind.TEXT, "tnuid nuid", limit=128)] = ""
    geo_country: Annotated[str, Spec(Kind.TEXT, limit=2)] = ""
    geo_region: Annotated[str, Spec(Kind.TEXT, limit=3)] = ""
    geo_city: Annotated[str, Spec(Kind.TEXT, limit=75)] = ""
    geo_zipcode: Annotated[str, Spec(Kind.TEXT, limit=15)] = ""
    geo_latitude: Annotated[str, Spec(Kind.FLOAT)] = ""
    geo_longitude: Annotated[str, Spec(Kind.FLOAT)] = ""
    geo_region_name: Annotated[str, Spec(Kind.TEXT, limit=100)] = ""
    ip_isp: Annotated[str, Spec(Kind.TEXT, limit=100)] = ""
    ip_organization: Annotated[str, Spec(Kind.TEXT, limit=128)] = ""
    ip_domain: Annotated[str, Spec(Kind.TEXT, limit=128)] = ""
    ip_netspeed: Annotated[str, Spec(Kind.TEXT, limit=100)] = ""
    page_url: Annotated[str, Spec(Kind.TEXT, "url", limit=4096)] = ""
    page_title: Annotated[str, Spec(Kind.TEXT, "page", limit=2000)] = ""
    page_referrer: Annotated[str, Spec(Kind.TEXT, "refr", limit=4096)] = ""
    page_urlscheme: Annotated[str, Spec(Kind.TEXT, limit=16)] = ""
    page_urlhost: Annotated[str, Spec(Kind.TEXT, limit=255)] = ""
    page_urlport: Annotated[str, Spec(Kind.INTEGER)] = ""
    page_urlpath: Annotated[str, Spec(Kind.TEXT, limit=3000)] = ""
    page_urlquery: Annotated[str, Spec(Kind.TEXT, limit=6000)] = ""
    page_urlfragment: Annotated[str, Spec(Kind.TEXT, limit=3000)] = ""
    refr_urlscheme: Annotated[str, Spec(Kind.TEXT, limit=16)] = ""
    refr_urlhost: Annotated[str, Spec(Kind.TEXT, limit=255)] = ""
    refr_urlport: Annotated[str, Spec(Kind.INTEGER)] = ""
    refr_urlpath: Annotated[str, Spec(Kind.TEXT, limit=6000)] = ""
    refr_urlquery: Annotated[str, Spec(Kind.TEXT, limit=6000)] = ""
    refr_urlfragment: Annotated[str, Spec(Kind.TEXT, limit=3000)] = ""
    refr_medium: Annotated[str, Spec(Kind.TEXT, limit=25)] = ""
    refr_source: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    refr_term: Annotated[str, Spec(Kind.TEXT, limit=255)] = ""
    mkt_medium: Annotated[str, Spec(Kind.TEXT, limit=255)] = ""
    mkt_source: Annotated[str, Spec(Kind.TEXT, limit=255)] = ""
    mkt_term: Annotated[str, Spec(Kind.TEXT, limit=255)] = ""
    mkt_content: Annotated[str, Spec(Kind.TEXT, limit=500)] = ""
    mkt_campaign: Annotated[str, Spec(Kind.TEXT, limit=255)] = ""
    contexts: Annotated[str, Spec(Kind.JSON, "co cx")] = ""
    se_category: Annotated[str, Spec(Kind.TEXT, "se_ca ev_ca", limit=1000)] = ""
    se_action: Annotated[str, Spec(Kind.TEXT, "se_ac ev_ac", limit=1000)] = ""
    se_label: Annotated[str, Spec(Kind.TEXT, "se_la ev_la", limit=4096)] = ""
    se_property: Annotated[str, Spec(Kind.TEXT, "se_pr ev_pr", limit=1000)] = ""
    se_value: Annotated[str, Spec(Kind.DECIMAL, "se_va ev_va")] = ""
    unstruct_event: Annotated[str, Spec(Kind.JSON, "ue_pr ue_px")] = ""
    tr_orderid: Annotated[str, Spec(Kind.TEXT, "tr_id", limit=255)] = ""
    tr_affiliation: Annotated[str, Spec(Kind.TEXT, "tr_af", limit=255)] = ""
    tr_total: Annotated[str, Spec(Kind.MONEY, "tr_tt")] = ""
    tr_tax: Annotated[str, Spec(Kind.MONEY, "tr_tx")] = ""
    tr_shipping: Annotated[str, Spec(Kind.MONEY, "tr_sh")] = ""
    tr_city: Annotated[str, Spec(Kind.TEXT, "tr_ci", limit=255)] = ""
    tr_state: Annotated[str, Spec(Kind.TEXT, "tr_st", limit=255)] = ""
    tr_country: Annotated[str, Spec(Kind.TEXT, "tr_co", limit=255)] = ""
    ti_orderid: Annotated[str, Spec(Kind.TEXT, "ti_id", limit=255)] = ""
    ti_sku: Annotated[str, Spec(Kind.TEXT, "ti_sk", limit=255)] = ""
    ti_name: Annotated[str, Spec(Kind.TEXT, "ti_nm ti_na", limit=255)] = ""
    ti_category: Annotated[str, Spec(Kind.TEXT, "ti_ca", limit=255)] = ""
    ti_price: Annotated[str, Spec(Kind.MONEY, "ti_pr")] = ""
    ti_quantity: Annotated[str, Spec(Kind.INTEGER, "ti_qu")] = ""
    pp_xoffset_min: Annotated[str, Spec(Kind.INTEGER, "pp_mix")] = ""
    pp_xoffset_max: Annotated[str, Spec(Kind.INTEGER, "pp_max")] = ""
    pp_yoffset_min: Annotated[str, Spec(Kind.INTEGER, "pp_miy")] = ""
    pp_yoffset_max: Annotated[str, Spec(Kind.INTEGER, "pp_may")] = ""
    useragent: Annotated[str, Spec(Kind.TEXT, "ua", limit=1000)] = ""
    br_name: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    br_family: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    br_version: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    br_type: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    br_renderengine: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    br_lang: Annotated[str, Spec(Kind.TEXT, "lang", limit=255)] = ""
    br_features_pdf: Annotated[str, Spec(Kind.BOOLEAN, "f_pdf")] = ""
    br_features_flash: Annotated[str, Spec(Kind.BOOLEAN, "f_fla")] = ""
    br_features_java: Annotated[str, Spec(Kind.BOOLEAN, "f_java")] = ""
    br_features_director: Annotated[str, Spec(Kind.BOOLEAN, "f_dir")] = ""
    br_features_quicktime: Annotated[str, Spec(Kind.BOOLEAN, "f_qt")] = ""
    br_features_realplayer: Annotated[str, Spec(Kind.BOOLEAN, "f_realp")] = ""
    br_features_windowsmedia: Annotated[str, Spec(Kind.BOOLEAN, "f_wma")] = ""
    br_features_gears: Annotated[str, Spec(Kind.BOOLEAN, "f_gears")] = ""
    br_features_silverlight: Annotated[str, Spec(Kind.BOOLEAN, "f_ag")] = ""
    br_cookies: Annotated[str, Spec(Kind.BOOLEAN, "cookie")] = ""
    br_colordepth: Annotated[str, Spec(Kind.TEXT, "cd", limit=12)] = ""
    br_viewwidth: Annotated[str, Spec(Kind.INTEGER, "vp")] = ""
    br_viewheight: Annotated[str, Spec(Kind.INTEGER, "vp")] = ""
    os_name: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    os_family: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    os_manufacturer: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    os_timezone: Annotated[str, Spec(Kind.TEXT, "tz", limit=255)] = ""
    dvce_type: Annotated[str, Spec(Kind.TEXT, limit=50)] = ""
    dvce_ismobile: Annotated[str, Spec(Kind.BOOLEAN)] = ""
    dvce_screenwidth: Annotated[str, Spec(Kind.INTEGER, "res")] = ""
    dvce_screenheight: Annotated[str, Spec(Kind.INTEGER, "res")] = ""
    doc_charset: Annotated[str, Spec(Kind.TEXT, "cs", limit=128)] = ""
    doc_width: Annotated[str, Spec(Kind.INTEGER, "ds")] = ""
    doc_height: Annotated[str, Spec(Kind.INTEGER, "ds")] = ""
    tr_currency: Annotated[str, Spec(Kind.TEXT, "tr_cu", limit=3)] = ""
    tr_total_base: Annotated[str, Spec(Kind.MONEY)] = ""
    tr_tax_base: Annotated[str, Spec(Kind.MONEY)] = ""
    tr_shipping_base: Annotated[str, Spec(Kind.MONEY)] = ""
    ti_currency: Annotated[str, Spec(Kind.TEXT, "ti_cu", limit=3)] = ""
    ti_price_base: Annotated[str, Spec(Kind.MONEY)] = ""
    base_currency: Annotated[str, Spec(Kind.TEXT, limit=3)] = ""
    geo_timezone: Annotated[str, Spec(Kind.TEXT, limit=64)] = ""
    mkt_clickid: Annotated[str, Spec(Kind.TEXT, limit=128)] = ""
    mkt_network: Annotated[str, Spec(Kind.TEXT, limit=64)] = ""
    etl_tags: Annotated[str, Spec(Kind.TEXT, limit=500)] = ""
    dvce_sent_tstamp: Annotated[str, Spec(Kind.TIME, "stm")] = ""
    refr_domain_userid: Annotated[str, Spec(Kind.TEXT, limit=128)] = ""
    refr_dvce_tstamp: Annotated[str, Spec(Kind.TIME)] = ""
    derived_contexts: Annotated[str, Spec(Kind.JSON)] = ""
    domain_sessionid: Annotated[str, Spec(Kind.TEXT, "sid", limit=128)] = ""
    derived_tstamp: Annotated[str, Spec(Kind.TIME)] = ""
    event_vendor: Annotated[str, Spec(Kind.TEXT, limit=1000)] = ""
    event_name: Annotated[str, Spec(Kind.TEXT, limit=1000)] = ""
    event_format: Annotated[str, Spec(Kind.TEXT, limit=128)] = ""
    event_version: Annotated[str, Spec(Kind.TEXT, limit=128)] = ""
    event_fingerprint: Annotated[str, Spec(Kind.TEXT, limit=128)] = ""
    true_tstamp: Annotated[str, Spec(Kind.TIME, "ttm")] = ""


FIELDS: dict[str, Spec] = {
    name: get_args(annotation)[1] for name, annotation in Event.__annotations__.items()
}

# Tab becomes four spaces and other control characters go, so that text cannot break a TSV line.
_CONTROL_CHARACTERS = {**dict.fromkeys([*range(0x20), 0x7F]), 0x09: "    "}


def clean(text: str) -> str:
    """Make outside text fit for a field."""
    return text if text.isprintable() else text.translate(_CONTROL_CHARACTERS)
