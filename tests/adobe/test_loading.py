"""Deliveries of every shape, against the generator's own values."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import uuid5

import pytest
from deltalake import DeltaTable

from piste.adobe.mapping import NAMESPACE
from piste.errors import PisteError
from support.adobe import (
    CORE,
    LAYOUTS,
    LOOKUPS,
    WIDE,
    deliver,
    hits,
    pack,
    totals,
    tsv,
    write_manifest,
)

NO_EVENTS = {"events": False}


def test_every_layout_loads_to_known_values(site):
    made = []
    for n, layout in enumerate(LAYOUTS, 1):
        period = f"2018080{n}-130000" if n % 2 else f"2018-08-0{n}"
        made += (own := hits(80, f"2018-08-0{n}", seed=n))
        deliver(site.source, own, f"my_shop-1_{period}", layout, manifest=n > 3)

    assert site.states() == ["loaded"] * len(LAYOUTS)
    stored = site.sql(f"SELECT {', '.join(CORE)} FROM adobe_hits")
    assert sorted(stored) == sorted(tuple(hit[name] for name in CORE) for hit in made)
    assert site.totals() == totals(made)
    assert site.sql("SELECT count(*), count(DISTINCT event_id) FROM events") == [
        (sum(hit["_countable"] for hit in made),) * 2
    ]
    assert site.sql("SELECT DISTINCT suite, file_date = date_time[:10]::DATE FROM adobe_hits") == [
        ("my_shop-1", True)
    ]
    assert len(list(site.data.glob("lake/adobe_hits_lookups/lookup=browser/*/*"))) == 1
    assert site.states() == ["unchanged"] * len(LAYOUTS)


def test_the_decoded_view_and_the_events(site):
    deliver(site.source, made := hits(4))
    site.load()
    first, time = made[0], datetime.fromtimestamp(int(made[0]["hit_time_gmt"]), UTC)

    ((*decoded, events, products),) = site.sql(
        "SELECT browser, browser_name, language_name, hit_time_gmt, post_event_list,"
        " post_product_list FROM adobe_hits_decoded WHERE visit_page_num = '1'"
    )
    assert decoded == ["4000000000", "Chrome", "Bokmål", time]
    assert [(e["id"], e["name"], e["value"]) for e in events] == [
        (200, "Custom Event 1", 4.5),
        (1, "Purchase", None),
    ]
    assert [(p["name"], p["quantity"], p["price"], p["evars"]) for p in products] == [
        ("Long, red;^", 2, Decimal("19.99"), [{"id": 101, "value": "a=b"}]),
        ("Wax", 1, 5, None),
    ]
    key = f"shop|{first['hitid_high']}|{first['hitid_low']}|{first['visit_num']}|1"
    expected = {
        "event_id": str(uuid5(NAMESPACE, key)),
        "event": "page_view",
        "app_id": "shop",
        "delivery": "shop_2018-08-01",
        "collector_tstamp": time,
        "domain_userid": f"{first['post_visid_high']}-{first['post_visid_low']}",
        "page_urlhost": "shop.example",
        "page_urlport": 443,
        "mkt_source": "mail",
        "refr_term": "skis 0",
        "geo_country": "NO",
        "br_name": "Chrome",
        "os_name": "Linux",
        "tr_total": Decimal("24.99"),
        "contexts_piste_adobe_variable_1[1].value": "tab\there",
        "contexts_piste_adobe_product_1[2].name": "Wax",
    }
    assert site.sql(f"SELECT {', '.join(expected)} FROM events WHERE tr_orderid = 'order-0'") == [
        tuple(expected.values())
    ]
    link = "unstruct_event_com_snowplowanalytics_snowplow_link_click_1.target_url"
    assert site.sql(f"SELECT {link} FROM events WHERE event_name = 'link_click'") == [
        ("https://partner.example/",)
    ]


def test_later_columns_are_added_and_other_readers_see_them(site):
    import polars

    deliver(site.source, hits(5))
    deliver(site.source, hits(5, "2018-08-02", 2, wide=True), "shop_2018-08-02", columns=WIDE)
    site.load()

    assert site.sql("SELECT count(*), count(dimension1), count(evar250) FROM adobe_hits") == [
        (10, 5, 0)
    ]
    frame = polars.read_delta(str(site.data / "lake/adobe_hits"))
    assert (frame.shape, frame["dimension1"].null_count()) == ((10, len(WIDE) + 3), 5)
    assert polars.read_delta(str(site.data / "lake/events")).height == 10


@pytest.mark.parametrize(
    "where", [{"regex": "acmeshopweb_(.*).tar.gz", "group": 1}, {"start": 12, "end": 20}]
)
def test_a_config_describes_unusual_files(site, tmp_path, where):
    site.source.mkdir()
    content = pack("tar.gz", {"../../clicks.tsv": tsv(hits(3), CORE[:2])})
    (site.source / "acmeshopweb_20180801.tar.gz").write_bytes(content)
    (site.source / "another_app_20180801.tar.gz").write_bytes(b"another feed's")
    (site.source / "tables-20180801.zip").write_bytes(pack("zip", LOOKUPS))

    (outcome,) = site.load(
        input={
            "sourcePattern": "acmeshopweb_*",
            "eventPattern": "clicks.tsv",
            "lookups": {"pattern": "tables-*.zip", "load": ["browser.tsv"]},
            "date": {"pattern": "yyyyMMdd", "shiftDays": -1, **where},
        },
        schema={"columns": "hitid_high, hitid_low"},
        outputs={
            "table": "web",
            "database": "acme",
            "displayName": "Web",
            "raw": {"location": str(tmp_path / "raw"), "unpack": True},
        },
    )

    assert "the feed lacks hit_time_gmt" in outcome.notes[0]
    assert site.sql("SELECT file_date, count(hitid_low) FROM acme.web GROUP BY 1") == [
        (date(2018, 7, 31), 3)
    ]
    assert site.sql("SELECT DISTINCT lookup FROM acme.web_lookups") == [("browser",)]
    assert [path.parent.name for path in tmp_path.rglob("clicks.tsv")] == ["acmeshopweb_20180801"]


def test_over_a_hundred_parts_and_their_raw_copy(site, tmp_path):
    deliver(site.source, hits(230), layout="parts.tsv.gz", parts=105)

    assert (
        site.load(outputs=NO_EVENTS | {"raw": {"location": str(tmp_path / "raw")}})[0].hits == 230
    )
    assert not (site.data / "lake/events").exists()
    copies = {path.name: path.read_bytes() for path in tmp_path.glob("raw/*/*")}
    assert copies == {path.name: path.read_bytes() for path in site.source.iterdir()}


def test_unpacked_deliveries_and_an_empty_period(site):
    loose = {"column_headers.tsv": "\t".join(CORE).encode(), **LOOKUPS}
    for day, name in (("01", "hit_data.tsv"), ("02", "01-shop_2018-08-02.tsv")):
        (folder := site.source / f"shop_2018-08-{day}").mkdir(parents=True)
        for file, content in {name: tsv(hits(3)), **loose}.items():
            (folder / file).write_bytes(content)
    write_manifest(site.source, "shop_2018-08-03", {})
    (site.source / "readme.txt").touch()

    assert [(one.state, one.hits) for one in site.load()] == [
        ("ignored", 0),
        ("loaded", 3),
        ("loaded", 3),
        ("loaded", 0),
    ]
    assert site.sql(
        "SELECT day(file_date), count(os_name) FROM adobe_hits_decoded GROUP BY 1 ORDER BY 1"
    ) == [(1, 3), (2, 3)]


def test_a_feed_without_lookups_still_has_its_view(site):
    made = [hit | {"plugins": "00011,00002", "h": "x", "e": "y"} for hit in hits(1)]
    deliver(site.source, made, columns=[*CORE, "plugins", "h", "e"], lookups={})

    assert site.load(input={"lookups": {"load": ["event"]}})[0].notes == [
        "It has no lookup called event."
    ]
    query = "SELECT post_event_list[1].name, plugins_names FROM adobe_hits_decoded"
    assert site.sql(query) == [(None, [None, None])]

    deliver(
        site.source, made, columns=[*CORE, "plugins"], lookups={"plugins.tsv": b"11\tA\\\tB\r\n"}
    )
    site.load()
    assert site.sql(query) == [(None, ["A\tB", None])]


def test_another_feeds_table_is_refused(site):
    deliver(site.source, hits(3))
    site.load(name="web", outputs=NO_EVENTS)

    with pytest.raises(PisteError, match='belongs to the feed "web"'):
        site.load(name="app")
    with pytest.raises(PisteError, match="holds other data"):
        site.load(name="web", outputs={"table": "adobe_hits_lookups"})
    assert DeltaTable(site.data / "lake/adobe_hits").count() == 3


def test_the_sample_without_a_header(site, shared):
    source = shared / "data/adobe/demo-store-2005"
    known = {
        1: "hit_time_gmt",
        4: "date_time",
        5: "visid_high",
        6: "visid_low",
        15: "pagename",
        109: "visit_num",
        110: "visit_page_num",
    }

    assert site.load(source)[-1].hits == 120
    site.load(source, schema={"columns": [known.get(n, "") for n in range(1, 228)]})
    assert site.sql(
        "SELECT count(*), count(*) FILTER (pagename LIKE E'%\\n%') FROM adobe_hits"
    ) == [(120, 2)]
    assert site.sql("SELECT count(*), count(DISTINCT domain_userid) FROM events") == [(120, 31)]


def test_the_sample_without_its_parts(site, shared):
    result = site.run("load", shared / "data/adobe/lookups-2016")

    assert (
        "It still needs 01-suiteid_2015-02-10.tsv.gz, 02-suiteid_2015-02-10.tsv.gz" in result.stderr
    )
    names = [name for (name,) in site.sql("SELECT name FROM adobe_hits_lookup_languages")]
    assert any("Bokmål" in name for name in names)
    assert site.sql("SELECT count(*) FROM adobe_hits_decoded") == [(0,)]
