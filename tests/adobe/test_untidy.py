"""Folders and files as people leave them."""

import io

import pytest

from piste.adobe import manifest, text
from piste.errors import PisteError
from support.adobe import CORE, LOOKUPS, deliver, hits, pack, tsv

NO_EVENTS = {"events": False}
HEADER = {"column_headers.tsv": "\t".join(CORE).encode()}


def put(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


def archive(count=3):
    return pack("tar.gz", {"hit_data.tsv": tsv(hits(count)), **HEADER})


@pytest.mark.parametrize(
    "twin",
    [
        "01-shop_2018-08-01.tsv",
        *(f"shop_2018-08-01{copy}/hit_data.tsv" for copy in ("", " (2)", " - Copy", " 2")),
    ],
)
def test_a_delivery_in_two_layouts_is_not_doubled(site, twin):
    put(site.source, "shop_2018-08-01.tar.gz", archive())
    put(site.source, twin, tsv(hits(3)))

    (outcome,) = site.load(schema={"columns": CORE}, outputs=NO_EVENTS)

    assert outcome.state == "failed"
    assert twin in outcome.notes[0]


def test_a_date_in_front_is_not_a_part_number(site):
    put(site.source, "2018-08-01_shop.tar.gz", archive())

    assert site.states(input={"date": {"start": 0, "end": 10}}, outputs=NO_EVENTS) == ["loaded"]


def test_a_suite_does_not_take_the_lookups_of_one_with_a_longer_name(site):
    for suite in ("shop", "shopapp"):
        put(site.source, f"{suite}_2018-08-01.tar.gz", archive())
        lookups = pack("zip", {"browser.tsv": f"1\t{suite}\n".encode()})
        put(site.source, f"{suite}_tables_2018-08-01.zip", lookups)
    site.load(input={"lookups": {"pattern": "*_tables_*"}}, outputs=NO_EVENTS)

    assert site.sql("SELECT suite, name FROM adobe_hits_lookup_browser ORDER BY 1") == [
        ("shop", "shop"),
        ("shopapp", "shopapp"),
    ]


def test_a_raw_copy_never_overwrites_its_source(site):
    put(folder := site.source / "shop_2018-08-01", "shop_2018-08-01.tar.gz", content := archive())

    (outcome,) = site.load(folder, outputs=NO_EVENTS | {"raw": {"location": str(site.source)}})

    assert (folder / "shop_2018-08-01.tar.gz").read_bytes() == content
    assert "outputs.raw.location" in outcome.notes[0]


def test_an_emptied_archive_does_not_replace_its_hits(site):
    put(site.source, "shop_2018-08-01.tgz", archive())
    site.load(outputs=NO_EVENTS)
    put(site.source, "shop_2018-08-01.tgz", b"")

    assert site.states(outputs=NO_EVENTS) == ["failed"]


def test_another_event_pattern_loads_again_and_says_what_it_replaces(site):
    files = {"hit_data.tsv": tsv(hits(3)), "hit_more.tsv": tsv(hits(2)), **HEADER, **LOOKUPS}
    put(site.source, "shop_2018-08-01.zip", pack("zip", files))
    site.load(outputs=NO_EVENTS)

    (outcome,) = site.load(input={"eventPattern": "hit_*.tsv"}, outputs=NO_EVENTS)

    assert (outcome.hits, outcome.notes) == (5, ["They replace the 3 loaded before."])


def test_half_a_hit_id_does_not_merge_hits(site):
    made = [hits(1)[0] | {"post_visid_low": str(n)} for n in range(3)]
    deliver(site.source, made, columns=[name for name in CORE if name != "hitid_low"])
    site.load()

    assert site.sql("SELECT count(*) FROM events") == [(3,)]
    assert site.totals()[0][1:4] == (3, 3, 3)


@pytest.mark.parametrize("is_packed", [True, False])
def test_hits_under_another_name_are_not_taken_for_a_lookup(site, is_packed):
    files = {"hit_data.tsv": tsv(hits(3)), "hit_data2.tsv": tsv(hits(2)), **HEADER}
    for name, content in (
        {"shop_2018-08-01.zip": pack("zip", files)} if is_packed else files
    ).items():
        put(site.source, name, content)

    (outcome,) = site.load(outputs=NO_EVENTS)

    assert outcome.state == "failed"
    assert "hit_data2.tsv" in outcome.notes[0]


def test_a_date_pattern_without_the_hour_does_not_merge_hourly_deliveries(site):
    for hour in ("01", "02"):
        deliver(site.source, hits(3), f"shop_20180801-{hour}0000", manifest=hour == "01")
    settings = {"input": {"date": {"pattern": "yyyyMMdd"}}, "outputs": NO_EVENTS}
    (site.source / "shop_20180801-020000.fin").touch()

    assert [(one.name, one.hits) for one in site.load(**settings)] == [
        ("shop_20180801-010000", 3),
        ("shop_20180801-020000", 3),
    ]


@pytest.mark.parametrize("copy", ["web20180801 (1).tar.gz", "web20180801.tar.gz.bak"])
def test_a_stray_copy_is_not_another_part(site, copy):
    for name in ("web20180801.tar.gz", copy):
        put(site.source, name, archive())

    assert site.states(input={"date": {"pattern": "yyyyMMdd"}}, outputs=NO_EVENTS) == ["failed"]


@pytest.mark.parametrize("pattern", ["yyyyMMdd-dd", "yyyy-MMM-dd", "yyyyMMdd%"])
def test_a_date_pattern_that_cannot_work_is_refused(site, pattern):
    put(site.source, "shop_20180801-01.tar.gz", archive())

    with pytest.raises(PisteError, match="pattern"):
        site.load(input={"date": {"pattern": pattern}})


def test_a_manifest_in_any_case():
    lines = ["data-files: 1", "LOOKUP-FILES: 0", "total-records: 2", "", "data-file: A.zip"]
    listed = manifest.parse("\r\n".join([*lines, "MD5-digest: AB", "file-size: 1"]))

    assert listed == ({"A.zip": ("A.zip", True, "ab", 1, None)}, 2)


@pytest.mark.parametrize(
    "header", ["a\r\n\r\nb\r\nc\r\n", "\n\ta, b,\n\tc,\n", "a\tb\nc", "a;b;c", "a\tb\tc\n\t\t\n"]
)
def test_a_column_list_over_several_lines(header):
    assert text.column_names(header) == ["a", "b", "c"]


def test_crlf_rows_around_an_escaped_newline():
    (block,) = text.blocks(io.BytesIO(b"one\\\ntwo\tx\r\nthree\ty\r\n"))

    assert text.Parser("ab", "utf-8").parse(block).to_pydict() == {
        "a": ["one\ntwo", "three"],
        "b": ["x", "y"],
    }


@pytest.mark.parametrize("saved", [b"1\ta\r2\tb\r", b"\xef\xbb\xbf1\ta\r\n  \r\n2\tb\r\n\t\r\n"])
def test_a_lookup_as_editors_save_it(saved):
    assert text.lookup_rows(saved, "utf-8").to_pydict() == {
        "id": ["1", "2"],
        "name": ["a", "b"],
        "extra": [[], []],
    }


@pytest.mark.parametrize("saved", [b"1,a\n2,b\n", b"1;a\n", b'"1"\t"a"\n'])
def test_a_lookup_saved_as_csv_is_refused(saved):
    with pytest.raises(PisteError, match="saved as CSV"):
        text.lookup_rows(saved, "utf-8")


def test_hits_in_utf_16_are_refused():
    with pytest.raises(PisteError, match="UTF-16"):
        text.Parser("ab", "utf-8").parse("x\ty\n".encode("utf-16"))


@pytest.mark.parametrize("files", [1, 2])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_names_above_the_hits_are_not_a_hit(site, files, encoding):
    content = ("\t".join(CORE).upper().encode(encoding) + b"\n" + tsv(hits(3))) * files
    put(site.source, "shop_2018-08-01.zip", pack("zip", {"hit_data.tsv": content, **HEADER}))

    assert site.load(outputs=NO_EVENTS)[0].hits == 3 * files


@pytest.mark.parametrize(
    ("name", "saved"), [("post_event_list", '"200=4.5,1"'), ("hitid_high", "1.84467E+19")]
)
def test_hits_that_a_spreadsheet_has_saved_are_refused(site, name, saved):
    deliver(site.source, [hit | {name: saved} for hit in hits(3)])

    (outcome,) = site.load()

    assert outcome.state == "failed"
    assert f"spreadsheet or CSV writer has changed {name}" in outcome.notes[0]
