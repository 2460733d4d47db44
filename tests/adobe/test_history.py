"""A delivery that was loaded before, when its files, its settings or its source change."""

import os
from datetime import datetime

import pytest

from piste import adobe, config
from support.adobe import CORE, deliver, hits, tsv

NO_EVENTS = {"events": False}
LAST_PART = "03-shop_2018-08-01.tsv.gz"


def put_loose(folder, numbers, modified=1_600_000_000):
    """Hits of one length, so that as many of them make a file of the same size."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "column_headers.tsv").write_text("hitid_low\n")
    (folder / "hit_data.tsv").write_bytes(tsv([{"hitid_low": n} for n in numbers], ["hitid_low"]))
    for file in folder.iterdir():
        os.utime(file, (modified, modified))
    return folder


def held(site):
    query = "SELECT delivery, string_agg(hitid_low, '' ORDER BY hitid_low) FROM adobe_hits"
    return dict(site.sql(f"{query} GROUP BY 1"))


def test_loose_hits_of_the_same_size_and_time_are_another_delivery_unless_renamed(site):
    first = put_loose(site.source / "first", "123")
    site.load(first, outputs=NO_EVENTS)
    site.load(put_loose(site.source / "second", "456"), outputs=NO_EVENTS)
    assert held(site) == {"first": "123", "second": "456"}

    site.load(first.rename(site.source / "shop_2018-08-01"), outputs=NO_EVENTS)
    assert held(site) == {"shop_2018-08-01": "123", "second": "456"}


def test_loose_hits_do_not_replace_those_of_another_folder_of_the_same_name(site):
    site.load(put_loose(site.source / "08/01", "123"), outputs=NO_EVENTS)

    (outcome,) = site.load(put_loose(site.source / "09/01", "456"), outputs=NO_EVENTS)
    assert (outcome.state, held(site)) == ("failed", {"01": "123"})

    site.load(outputs=NO_EVENTS)
    assert held(site) == {"08_01": "123", "09_01": "456"}


def test_loose_hits_load_again_when_they_are_corrected_or_copied(site, tmp_path):
    site.load(put_loose(site.source, "123"), outputs=NO_EVENTS)
    site.load(put_loose(site.source, "12"), outputs=NO_EVENTS)

    (outcome,) = site.load(put_loose(tmp_path / "copy/feeds", "12", 1), outputs=NO_EVENTS)

    assert (outcome.state, held(site)) == ("loaded", {"feeds": "12"})


def test_a_part_left_from_an_earlier_sending_does_not_load_with_the_new_one(site):
    deliver(site.source, hits(9), layout="parts.tsv.gz", lookups={}, manifest=False)
    site.load(outputs=NO_EVENTS)
    deliver(site.source, hits(8), layout="parts.tsv.gz", lookups={}, parts=2, manifest=False)

    (outcome,) = site.load(outputs=NO_EVENTS)
    assert outcome.state == "waiting"
    assert f"a new {LAST_PART}" in outcome.notes[0]

    (site.source / LAST_PART).unlink()
    assert site.load(outputs=NO_EVENTS)[0].hits == 8


def test_new_settings_do_not_shrink_a_delivery_that_was_partly_tidied_away(site):
    deliver(site.source, hits(9), layout="parts.tsv.gz", lookups={}, manifest=False)
    site.load(outputs=NO_EVENTS)
    (site.source / LAST_PART).unlink()

    (outcome,) = site.load()

    assert (outcome.state, LAST_PART in outcome.notes[0]) == ("waiting", True)


@pytest.mark.parametrize("tidied", [1, 2])
def test_a_days_next_file_does_not_replace_those_that_were_tidied_away(site, tidied):
    def arrive(hour, layout="tar.gz"):
        name = f"web20180108_0{hour}"
        deliver(site.source, hits(3, seed=hour), name, layout, lookups={}, manifest=False)
        return site.source / f"{name}.{layout}"

    settings = {"input": {"date": {"pattern": "yyyyMMdd"}}, "outputs": NO_EVENTS}
    files = [arrive(1), arrive(2)]
    site.load(**settings)
    for file in files[:tidied]:
        file.unlink()
    arrive(3)

    (outcome,) = site.load(**settings)
    assert (outcome.state, files[0].name in outcome.notes[0]) == ("waiting", True)

    arrive(1, "zip"), arrive(2)
    assert site.load(**settings)[0].hits == 9


def test_other_date_settings_leave_no_rows_under_the_old_name(site):
    for hour in (1, 2):
        deliver(site.source, hits(3, seed=hour), f"web20180108_0{hour}", lookups={}, manifest=False)
    daily, hourly = ({"date": {"pattern": one}} for one in ("yyyyMMdd", "yyyyMMdd_HH"))
    site.load(input=daily)

    away = (site.source / "web20180108_02.tar.gz").rename(site.data / "away")
    (outcome,) = site.load(input=hourly)
    assert (outcome.state, "web20180108_02.tar.gz" in outcome.notes[0]) == ("failed", True)

    away.rename(site.source / "web20180108_02.tar.gz")
    assert site.states(input=hourly) == ["loaded"] * 2
    for table, rows in (("adobe_hits", 3), ("events", 3), ("adobe_hits_deliveries", 1)):
        assert site.sql(f"SELECT delivery, count(*) FROM {table} GROUP BY 1 ORDER BY 1") == [
            ("web_20180108_01", rows),
            ("web_20180108_02", rows),
        ]

    site.load(input={"date": {"pattern": "yyyyddMM_HH"}}, outputs=NO_EVENTS)
    assert site.sql("SELECT DISTINCT file_date::VARCHAR FROM adobe_hits") == [("2018-08-01",)]


def test_a_second_feed_without_a_config_does_not_replace_the_first(site, tmp_path):
    deliver(site.source, hits(3), lookups={})
    deliver(other := tmp_path / "other", hits(5), columns=CORE[:-1], lookups={})
    site.load(outputs=NO_EVENTS)

    (outcome,) = site.load(other, outputs=NO_EVENTS)

    assert "looks like another feed" in outcome.notes[0]
    assert len(list(site.data.glob("lake/adobe_hits/file_date=*/*"))) == 1
    assert site.load(other, name="default", outputs=NO_EVENTS)[0].hits == 5


def test_a_raw_copy_that_is_asked_for_later_is_made(site, tmp_path):
    deliver(site.source, hits(3), lookups={})
    site.load(outputs=NO_EVENTS)
    outputs = NO_EVENTS | {"raw": {"location": str(tmp_path / "raw")}}

    assert site.states(outputs=outputs) + site.states(outputs=outputs) == ["loaded", "unchanged"]
    assert (tmp_path / "raw/shop_2018-08-01/shop_2018-08-01.tar.gz").exists()


def test_hits_without_ids_or_a_visitor_all_count(site):
    made = [hits(1)[0] | {"hitid_high": None, "hitid_low": None}] * 3
    deliver(site.source, made, columns=[name for name in CORE if "visi" not in name], lookups={})
    site.load()

    query = "SELECT count(DISTINCT event_id) FROM events WHERE event_id[:8] = event_key[:8]"
    assert site.sql(query) == [(3,)]
    assert site.totals()[0][3] == 3


@pytest.mark.parametrize(("zone", "hours"), [("Europe/Oslo", [4]), ("Asia/Tokyo", [2, 4])])
def test_the_hour_that_clocks_skip_is_no_gap(site, zone, hours):
    for hour in (1, 3, 5):
        deliver(site.source, [], f"shop_20180325-0{hour}0000", lookups={})

    found = adobe.inspect(site.source, config.parse(adobe.Feed, {"input": {"timeZone": zone}}, ""))

    assert [start for _, start, _ in found.gaps] == [datetime(2018, 3, 25, n) for n in hours]


def test_first_pages_of_visits_that_cannot_be_told_apart_all_count(site):
    made = [hits(1)[0] | {"visit_page_num": "1"}] * 3
    columns = ["post_visid_high", "post_visid_low", "visit_page_num", "date_time", "post_pagename"]
    deliver(site.source, made, columns=columns, lookups={})
    site.load()

    assert site.totals()[0][3] == 3
