import gzip
import json
from itertools import islice

import pytest

import piste
from piste.demo.traffic import PATH, Traffic
from piste.extract import archive as importer
from piste.extract import blocks
from piste.extract.archive import Summary
from piste.iglu.described import META
from piste.lake.atomic import SCHEMA
from piste.lake.location import Lake
from piste.runtime.privacy import Person, erase
from piste.streams.embedded import EmbeddedStream, StreamSettings
from support.archives import BLOG_POST, WEB_PAGE, joined, line
from support.pipeline import Pipeline, run_piste, wait_until
from support.schemas import offline_resolver, publish
from support.shop import write_registry


def sql(data, query):
    return piste.connect(data).sql(query).fetchall()


def test_old_and_new_lines_get_typed_columns_and_unknown_schemas_are_named(
    archive, tmp_path, caplog
):
    publish(tmp_path / "registry", WEB_PAGE, {"genre": {"type": "string"}, "breadcrumb": {}})
    timing = BLOG_POST.replace("org.w3", "com.unknown")
    file = archive.write(*(line(width, contexts=timing) for width in (108, 125, 131)))

    importer.load([file], Lake.of(tmp_path), offline_resolver(tmp_path / "registry"))

    query = "SELECT contexts_org_schema_web_page_1[1].genre, overflow->>'$..navigationStart'"
    assert sql(tmp_path, f"{query} FROM events") == [("blog", ["1415358089861"])] * 3
    (warning,) = caplog.messages
    assert "com.unknown/PerformanceTiming" in warning


def test_broken_json_is_kept_and_reported(archive, tmp_path, caplog):
    importer.load([archive.write(line(contexts="{"))], Lake.of(tmp_path), offline_resolver())

    assert sql(tmp_path, "SELECT overflow->>'contexts' FROM events") == [("{",)]
    assert "events.tsv has fields of broken JSON" in caplog.text


def test_an_interrupted_import_and_overlapping_archives_give_each_event_once(
    archive, tmp_path, monkeypatch
):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(importer, "COMMIT_BYTES", 4000)
    lines = [
        line(collector_tstamp=f"{2014 + n // 10}-01-01", contexts=BLOG_POST) for n in range(40)
    ]
    first = archive.write(b"junk", *lines[:30], name="a")
    second = archive.write(*lines[20:], *lines[-2:], b"junk", name="b")
    reads = iter(range(3))

    def interrupt(_):
        if next(reads, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        importer.load([first], Lake.of(tmp_path), offline_resolver(), interrupt)
    ((landed,),) = sql(tmp_path, "SELECT count(*) FROM events")
    summary = importer.load([first, second], Lake.of(tmp_path), offline_resolver())

    assert 0 < landed < 30
    assert summary == Summary(new=40 - landed, duplicates=12 + landed, damaged=2)
    assert sql(tmp_path, "SELECT count(*), count(DISTINCT event_id) FROM events") == [(40, 40)]
    where = "bad_row->>'$.data.failure.file', bad_row->>'$.data.failure.line'"
    assert sql(tmp_path, f"SELECT {where} FROM failures") == [(str(first), "1")]


def test_a_cut_file_fails_the_command_after_the_rest_is_loaded(archive, tmp_path):
    archive.save(gzip.compress(joined(line()))[:-4], "a.gz")
    archive.write(line(), name="b")

    done = run_piste("import", archive.folder, "--data", tmp_path, "--offline")

    assert done.returncode == 1
    assert "New events: 2." in done.stdout
    assert "a.gz, line 2: the file is cut short" in done.stderr
    assert sql(tmp_path, "SELECT failure_type FROM failures") == [("loader_parsing_error",)]


def test_collected_and_imported_events_give_equal_rows(archive, tmp_path):
    live, imported = tmp_path / "live", tmp_path / "imported"
    registry = write_registry(tmp_path / "shop")
    posts = list(islice(Traffic(seed=1).posts(), 20))
    # A second reader keeps the stream from forgetting lines that the loader has taken.
    enriched = EmbeddedStream(live / "streams" / "enriched.sqlite", StreamSettings())
    enriched.read("archive", 0, 1 << 24)
    everything = "SELECT * EXCLUDE (load_tstamp) FROM events ORDER BY event_key"

    with Pipeline(live, "--schemas", registry) as pipeline:
        for post in posts:
            assert (
                pipeline.request("POST", PATH, body=post.body, headers=post.headers).status == 200
            )
        sent = [event for post in posts for event in post.events]
        total = "SELECT (SELECT count(*) FROM events) + (SELECT count(*) FROM failures)"
        wait_until(lambda: pipeline.sql(total) == [(len(sent),)])
        collected = piste.connect(live).sql(everything).to_arrow_table().to_pylist()
        file = archive.write(*enriched.read("archive", 0, 1 << 24).records)
        resolver = offline_resolver(registry)

        importer.load([file], Lake.of(imported), resolver)
        beside = importer.load([file, archive.write(line(), name="more")], Lake.of(live), resolver)
        pipeline.request("GET", "/i?e=pv&p=web&tv=js-4")
        pipeline.wait_for_rows(len(collected) + 2)

    assert len(collected) > 50
    assert piste.connect(imported).sql(everything).to_arrow_table().to_pylist() == collected
    assert beside == Summary(new=1, duplicates=len(collected))


def test_the_extremes_sample_reads_and_imports_without_loss(shared, tmp_path):
    file = shared / "data/enriched/postgres-loader-extremes/test-events"
    resolver = offline_resolver(shared / "data/iglu-central")
    fields = [text.split("\t") for text in file.read_text().splitlines()]
    timings = [
        [e["data"] for e in json.loads(row[52])["data"] if "PerformanceTiming" in e["schema"]]
        for row in fields
    ]
    starts = [found[0].get("navigationStart") if found else None for found in timings]
    timing = "contexts_org_w3_performance_timing_1"

    read = piste.extract(file, [*SCHEMA.names, f"{timing}.navigationStart long AS n"]).to_arrow()
    summary = importer.load([file], Lake.of(tmp_path), resolver)

    assert read["n"].to_pylist() == starts
    assert 2**63 - 1 in starts
    times = [
        f"{t.year:04}-{t:%m-%d %H:%M:%S.%f}"[:-3] for t in read["collector_tstamp"].to_pylist()
    ]
    assert times == [row[3] for row in fields]
    assert summary == Summary(new=5)
    query = f"SELECT {', '.join(SCHEMA.names)}, {timing}[1].navigation_start AS n FROM events"
    stored = piste.connect(tmp_path).sql(f"{query} WHERE overflow IS NULL").to_arrow_table()
    assert stored.sort_by("event_id").to_pylist() == read.sort_by("event_id").to_pylist()


def test_schemas_published_to_the_registry_give_typed_columns(archive, tmp_path):
    data, folder, config = tmp_path / "data", tmp_path / "mine", tmp_path / "up.hocon"
    config.write_text(f'registry.database.path = "{tmp_path}/moved/registry.sqlite"')
    publish(folder, WEB_PAGE, {"genre": {"type": "string"}, "breadcrumb": {}}, **{"$schema": META})
    with Pipeline(data, "--config", config) as pipeline:
        pushed = run_piste("schemas", "push", folder, pipeline.admin, "--data", data)
        assert pushed.returncode == 0, pushed.stdout
    file = archive.write(line(contexts=BLOG_POST))

    run_piste("import", file, "--data", data, "--config", config, "--offline")

    assert sql(data, "SELECT contexts_org_schema_web_page_1[1].genre FROM events") == [("blog",)]


def test_the_data_folder_is_not_taken_for_part_of_the_archive(archive):
    archive.write(line())
    archive.write(b"not an event", name="piste-data/notes")

    done = run_piste("import", ".", "*", "--offline", cwd=archive.folder)

    assert done.stdout == "New events: 1. Already there: 0. Damaged lines, now in failures: 0.\n"


def test_events_of_erased_people_are_not_called_duplicates(archive, tmp_path):
    kept, data = line(user_id="bob"), tmp_path / "data"
    file = archive.write(kept, line(user_id="alice"))
    run_piste("import", file, "--data", data, "--offline")
    erase(Person("alice"), data)

    done = run_piste("import", file, "--data", data, "--offline")

    assert done.stdout.startswith("New events: 0. Already there: 1.")
    assert done.stdout.endswith("Events of erased people, left out: 1.\n")
