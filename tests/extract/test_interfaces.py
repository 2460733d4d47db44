import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import piste
from piste.cli import app, progress, results
from piste.errors import PisteError
from support import docs
from support.archives import BLOG_POST, WEB_PAGE, Archive, joined, line, rows
from support.pipeline import PISTE, run_piste
from support.schemas import contexts, entity, unstruct, uri

SELECT = "txn_id, context.data.genre AS genre"


def extract(*arguments, **options):
    command = ["extract", *map(str, arguments)]
    return CliRunner().invoke(app, command, catch_exceptions=False, **options).stdout


def objects(text):
    return [json.loads(row) for row in text.split("\n") if row]


@pytest.fixture
def file(archive):
    return archive.write(
        *(line(txn_id=str(n), app_id="ab"[n % 2], contexts=BLOG_POST) for n in range(6))
    )


def test_the_result_is_lazy_and_engines_read_it_more_than_once(archive):
    file = archive.write(b"junk")
    events = piste.extract(file, SELECT)
    archive.write(line(txn_id="1", contexts=BLOG_POST), line(txn_id="2"))
    expected = [(1, "blog"), (2, None)]

    assert duckdb.sql("FROM events").fetchall() == expected
    assert events.sql("SELECT count(*) FROM events a, events b").fetchall() == [(4,)]
    assert events.to_polars().rows() == expected
    assert polars.scan_arrow_c_stream(events).collect().rows() == expected
    assert pa.table(events) == events.to_arrow()


def test_a_missing_library_gives_its_install_command(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)

    with pytest.raises(PisteError, match="pip install pandas"):
        piste.extract(file, SELECT).to_pandas()


def test_damage_fails_a_query(archive):
    events = piste.extract(archive.write(line(), b"junk"), "app_id")

    with pytest.raises(duckdb.Error, match="line 2: the line has no tabs"):
        events.sql("SELECT count(*) FROM events").fetchall()


def test_where_sees_selected_columns_and_other_atomic_fields(file):
    where = "genre = 'blog' AND APP_ID = 'b' AND collector_tstamp = '2024-03-10 12:00'"

    assert rows(file, SELECT, where=where, limit=2) == [(1, "blog"), (3, "blog")]
    assert len(objects(extract(file, "--where", "txn_id > 3"))) == 2
    with pytest.raises(PisteError, match="gnere"):
        piste.extract(file, SELECT, where="gnere = 'blog'")


def test_each_format_holds_the_rows(file, tmp_path):
    expected = [{"txn_id": n, "genre": "blog"} for n in range(2)]
    for name in ("out.parquet", "out.jsonl", "out.csv"):
        extract(file, "--select", SELECT, "--limit", 2, "--output", tmp_path / name)

    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == expected
    assert objects((tmp_path / "out.jsonl").read_text()) == expected
    assert (tmp_path / "out.csv").read_bytes() == b"txn_id,genre\r\n0,blog\r\n1,blog\r\n"
    assert re.search(r"txn_id +genre.*5 +blog", extract(file, "--select", SELECT), re.DOTALL)
    assert extract(file, "--select", SELECT, "--limit", 0, "--format", "csv") == "txn_id,genre\n"


def test_times_money_and_lists_are_written_exactly(archive):
    times = unstruct(uri("a"), {"t": ["0000-01-01T00:00:10Z", "2024-03-10T12:00:00.50Z"]})
    file = archive.write(line(), line(tr_total="-0.10", unstruct_event=times), line())
    select = "collector_tstamp AS at, tr_total, unstruct_event.data.t[*] DateTime AS t"
    listed = '["0000-01-01T00:00:10Z","2024-03-10T12:00:00.5Z"]'

    as_csv, as_json = (
        extract(file, "--select", select, "--limit", 2, "--format", format).splitlines()[-1]
        for format in ("csv", "jsonl")
    )

    assert next(csv.reader([as_csv])) == ["2024-03-10 12:00:00+00", "-0.10", listed]
    assert as_json == f'{{"at":"2024-03-10T12:00:00Z","tr_total":-0.10,"t":{listed}}}'


def test_text_stays_text_in_csv_and_on_the_screen(archive):
    texts = ["=1+1", 'a,"b"\nc', "\x1b[31m", None, "[bold]"]
    file = archive.write(*(line(unstruct_event=unstruct(uri("a"), {"x": x})) for x in texts))
    select = ("--select", "unstruct_event.data.x AS x")

    cells = csv.reader(io.StringIO(extract(file, *select, "--format", "csv")))

    assert list(cells) == [["x"], ["'=1+1"], [texts[1]], [texts[2]], [""], ["[bold]"]]
    assert re.search(r"\\x1b\[31m.*\[bold\]", extract(file, *select), re.DOTALL)


def test_whole_events_keep_sent_and_derived_entities_and_every_digit(archive):
    file = archive.write(
        line(
            contexts=contexts(entity(WEB_PAGE, {"_schema_version": "mine"}), entity(uri("n"), [1])),
            derived_contexts=contexts(entity(uri("WebPage", "1-0-1", "org.schema"), {})),
            unstruct_event=unstruct(uri("link-click"), {"x": 2**70}),
            etl_tstamp="0001-01-01 00:00:00.1",
            true_tstamp="2619-08-18 00:00:00.000000001",
            se_value="2.5",
            br_cookies="0",
            geo_latitude="1.5",
        )
    )

    (event,) = objects(extract("-", input=file.read_bytes()))

    assert event.pop("event_id")
    assert event["app_id"] is None
    assert {name: value for name, value in event.items() if value is not None} == {
        "collector_tstamp": "2024-03-10T12:00:00Z",
        "etl_tstamp": "0001-01-01T00:00:00.100Z",
        "true_tstamp": "2619-08-18T00:00:00.000000001Z",
        "se_value": 2.5,
        "br_cookies": False,
        "geo_latitude": 1.5,
        "unstruct_event_com_acme_link_click_1": {"x": 2**70},
        "contexts_com_acme_n_1": [[1]],
        "contexts_org_schema_web_page_1": [{"_schema_version": f"1-0-{n}"} for n in range(2)],
    }


@given(
    st.lists(st.text(st.sampled_from('a"\\\x01\x7fé\u2028'), max_size=3), min_size=1, max_size=3)
)
@settings(max_examples=25)
def test_whole_events_are_json_whatever_their_text(tmp_path_factory, titles):
    place = {"geo_latitude": "1", "geo_longitude": "-2.5"}
    lines = (line(page_title=title, **place) for title in titles)

    found = objects(extract(Archive(tmp_path_factory.getbasetemp()).write(*lines)))

    assert [event["page_title"] for event in found] == [title or None for title in titles]
    assert {event["geo_location"] for event in found} == {"1,-2.5"}


def test_describe_counts_paths_that_can_be_selected(archive):
    odd = contexts(entity(uri("list"), [{"a b": 1}, {"a b": 1.5}]), entity(WEB_PAGE, {"genre": 1}))
    file = archive.write(line(contexts=BLOG_POST, derived_contexts=odd), line(contexts=odd), line())

    found = {
        row.pop("path"): row for row in objects(extract(file, "--describe", "--format", "jsonl"))
    }

    genre = {"type": "long or string", "events": 2, "schema": WEB_PAGE}
    assert found["contexts_org_schema_web_page_1.genre"] == genre
    assert found['contexts_com_acme_list_1[*][*]."a b"']["type"] == "double"
    table = piste.extract(file, found).to_arrow()
    assert [3 - column.null_count for column in table] == [row["events"] for row in found.values()]


def test_a_failed_run_says_why_and_leaves_the_output_alone(archive, tmp_path):
    (output := tmp_path / "out" / "old.csv").parent.mkdir()
    output.write_text("old")

    done = run_piste("extract", archive.write(line(), line(129)), "--output", output)

    assert done.returncode == 1
    assert re.fullmatch(r"Error: .*events.tsv, line 2: the line has 129 fields.*\n", done.stderr)
    assert [file.read_text() for file in output.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("option", ["--output", "--bad-rows"])
def test_an_input_is_never_overwritten(file, option):
    with pytest.raises(PisteError, match="is one of the files to read"):
        extract(file, "--format", "csv", option, file)


def test_a_run_that_is_told_to_stop_leaves_no_draft(tmp_path):
    command = [*PISTE, "extract", "-", "--output", "out.csv", "--bad-rows", "bad.jsonl"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE) as process:
        process.stdin.write(b" " * (1 << 20))  # More than a pipe holds, so reading has begun.
        assert len(list(tmp_path.iterdir())) == 2
        process.terminate()

    assert (process.returncode, list(tmp_path.iterdir())) == (143, [])


def test_a_closed_pipe_ends_the_run_quietly(archive):
    command = [*PISTE, "extract", archive.write(*[line()] * 2000)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()

        assert process.stderr.read() == b""


@pytest.mark.parametrize("on_screen", [False, True])
def test_a_long_run_shows_progress(monkeypatch, capsys, on_screen):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    monkeypatch.setattr(progress, "BAR_AFTER_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_screen)
    monkeypatch.setenv("TERM", "xterm")

    with progress.reading(8_000_000) as advance:
        advance(2_000_000)

    assert re.search(r"2\.0/8\.0 MB" if on_screen else "2 of 8 MB", capsys.readouterr().err)


def test_the_manuals_examples_run(archive, monkeypatch):
    archive.save(joined(line(app_id="shop", contexts=BLOG_POST)), "archive/run=1/part-0")
    (archive.folder / "schemas").mkdir()
    monkeypatch.chdir(archive.folder)
    (program,) = docs.blocks("docs/extract.md", "python")

    for script in docs.blocks("docs/extract.md", "sh") + docs.blocks("docs/import.md", "sh"):
        docs.shell(script, archive.folder, Path(sys.executable).parent)
    exec(program, {})

    assert pq.read_table("genres.parquet")["genre"].to_pylist() == ["blog"]
    assert piste.connect().sql("SELECT app_id FROM events").fetchall() == [("shop",)]


def test_the_published_sample_gives_its_rows_and_bad_lines(shared, tmp_path):
    sample = shared / "data/enriched/rdb-loader-widerow"

    events = objects(extract(sample / "input-events", "--bad-rows", tmp_path / "bad"))

    for event in events:  # The expected rows are from before the SDK wrote versions.
        for name in filter(re.compile("contexts_").match, event):
            assert all(item.pop("_schema_version") for item in event[name])
    expected = objects((sample / "output-widerows").read_text())
    by_id = {event["event_id"]: event for event in expected}
    for fields in (text.split("\t") for text in (sample / "input-events").read_text().splitlines()):
        if len(fields) == 131 and "/client_session/" in fields[122]:
            # The SDK let this derived entity overwrite the sent one, which we keep.
            sent = [e["data"] for e in json.loads(fields[52])["data"] if "/client_s" in e["schema"]]
            by_id[fields[6]]["contexts_com_snowplowanalytics_snowplow_client_session_1"][:0] = sent
    assert len(events) == len(expected) == 48
    assert {event["event_id"]: event for event in events} == by_id
    bad, published = (
        sorted(
            (row["schema"], row["data"]["failure"]["fieldCount"], row["data"]["payload"])
            for row in objects(path.read_text())
        )
        for path in (tmp_path / "bad", sample / "output-badrows")
    )
    assert len(bad) == 2
    assert bad == published


def test_a_query_writes_numbers_that_are_not_finite_as_strings(capfd):
    query = (
        """SELECT x, {a: [-x]} AS inner, '":NaN,' AS text FROM unnest([1, 'inf'::DOUBLE]) t(x)"""
    )

    results.show(lambda: duckdb.sql(query), "jsonl")
    results.show(lambda: duckdb.sql("SELECT 'nan'::FLOAT AS x"), "jsonl")

    assert objects(capfd.readouterr().out) == [
        {"x": 1, "inner": {"a": [-1]}, "text": '":NaN,'},
        {"x": "Infinity", "inner": {"a": ["-Infinity"]}, "text": '":NaN,'},
        {"x": "NaN"},
    ]


@pytest.mark.parametrize("option", ["--output", "--bad-rows"])
def test_a_file_on_standard_input_is_never_overwritten(file, option):
    before = file.read_bytes()

    with file.open() as source:
        done = run_piste("extract", "-", "--format", "csv", option, file, stdin=source)

    assert "is one of the files to read" in done.stderr
    assert file.read_bytes() == before


def test_bad_rows_appear_whole_when_reading_ends(archive, tmp_path):
    (bad := tmp_path / "bad").write_text("old")
    bad.chmod(0o600)
    first, gone = archive.write(b"junk", line(), line()), archive.write(line(), name="gone")
    failing = piste.extract([first, gone], "app_id", bad_rows=bad)
    gone.unlink()

    with pytest.raises(PisteError, match="Cannot read"):
        failing.to_arrow()
    batches = piste.extract(first, "app_id", bad_rows=bad).batches()
    next(batches)
    assert bad.read_text() == "old"
    batches.close()

    assert [row["data"]["payload"] for row in objects(bad.read_text())] == ["junk"]
    assert bad.stat().st_mode & 0o777 == 0o600


def test_a_log_behind_a_standard_stream_is_added_to(file, tmp_path):
    (log := tmp_path / "log").write_text("old\n")
    options = ["--select", "txn_id", "--limit", "1", "--format", "csv", "--output", "/dev/stdout"]

    with log.open("a") as stdout:
        subprocess.run([*PISTE, "extract", file, *options], stdout=stdout, check=True)

    assert log.read_text() == "old\ntxn_id\n0\n"


def test_a_negative_number_is_no_formula_even_as_text(archive):
    data = unstruct(uri("a"), {"x": -5.5, "y": "-5+1"})
    file = archive.write(line(unstruct_event=data, geo_latitude="-33.8", geo_longitude="151.2"))
    select = "unstruct_event.data.x, unstruct_event.data.y, geo_location"

    output = extract(file, "--select", select, "--format", "csv")

    assert output.splitlines()[1] == """-5.5,'-5+1,"-33.8,151.2\""""


def test_whole_events_spell_a_fraction_in_groups_of_three(archive):
    spellings = {"": "", ".0": "", ".000": "", ".1": ".100", ".120": ".120", ".0001": ".000100"}
    spellings |= {".1234567": ".123456700", ".123456000": ".123456", ".000000009": ".000000009"}
    file = archive.write(*(line(etl_tstamp=f"1969-12-30 10:00:00{text}") for text in spellings))

    found = [event["etl_tstamp"] for event in objects(extract(file))]

    assert found == [f"1969-12-30T10:00:00{text}Z" for text in spellings.values()]
