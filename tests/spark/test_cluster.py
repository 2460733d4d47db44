"""On Spark's `local-cluster`. In one file, so that parallel runs start one cluster."""

import gzip
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import piste
from piste import adobe
from piste.errors import PisteError
from piste.extract import archive, files
from piste.lake import vacuum
from piste.lake.loader import Loader
from piste.lake.location import Lake
from piste.lake.upkeep import Upkeep
from piste.model.event import FIELDS
from piste.runtime.privacy import Person, erase
from piste.storage import Folder
from support import adobe as feeds
from support import docs, lakes
from support.archives import BLOG_POST, Archive, joined, line
from support.schemas import contexts, entity, offline_resolver, publish, unstruct, uri
from support.spark import QUICK_START, environment
from support.tools import tool

TIMES = {"load_tstamp", "etl_tstamp", "loaded_at", "failure_tstamp", "failure_date", "resolved_at"}
CARTS = {
    "1-0-0": {"price": {"type": "number"}},
    "1-0-1": {"price": {"type": "number"}, "tags": {"type": "array", "items": {"type": "string"}}},
    "1-0-2": {"price": {"type": "string"}},  # It breaks its model.
}
SHARE_BYTES = 100_000


def event(number, version="1-0-0"):
    data = {"1-0-0": {"price": number}, "1-0-1": {"tags": ["a"]}, "1-0-2": {"price": "x"}}[version]
    return line(
        app_id=f"app {number}",
        collector_tstamp=f"2024-03-{10 + number % 2} 12:00:00.123",
        tr_total="19.99",
        contexts=contexts(entity(uri("cart", version), data), entity(uri("unknown"), {"a": 1})),
        unstruct_event=unstruct(uri("cart"), {"price": 1}) if number % 3 == 0 else "",
    )


def published(folder):
    for version, properties in CARTS.items():
        publish(folder, uri("cart", version), properties)
    return folder


def contents(data, *names):
    """Whole tables, in an order of their own, without the times at which they were loaded."""
    found = {}
    for name in names:
        rows = Lake.of(data).table(name).dataset().to_table()
        found[name] = comparable(rows.drop_columns(TIMES.intersection(rows.column_names)))
    return found


def comparable(rows):
    return sorted(json.dumps(row, sort_keys=True, default=str) for row in rows.to_pylist())


def uploaded(folder, url):
    for path in folder.iterdir():
        with path.open("rb") as content:
            Folder(url).write(path.name, content)
    return url


def leftovers(table):
    return lakes.stored(table) - table.paths()


class History:
    """An untidy archive, and what one process makes of it."""

    def __init__(self, root):
        self.folder, self.schemas = root / "archive", published(root / "schemas")
        self.events = [event(n, list(CARTS)[n // 150]) for n in range(450)]
        # The same event from another address: the first must win.
        fields = self.events[3].split(b"\t")
        fields[list(FIELDS).index("user_ipaddress")] = b"192.0.2.9"
        retry = b"\t".join(fields)
        saved = Archive(self.folder)
        saved.write(*self.events[:250], b"", b"damaged", retry, *self.events[250:270], name="1.tsv")
        saved.save(gzip.compress(joined(*self.events[200:440], b"a\tb")), "2.gz")
        saved.save(gzip.compress(joined(*self.events[440:]))[:-4], "3-cut.gz")
        saved.save(b"", "4-empty")
        self.local = root / "local"
        resolver = offline_resolver(self.schemas)
        self.summary = archive.load(files.find(self.folder), Lake.of(self.local), resolver)
        assert self.summary == archive.Summary(450, 71, 3, 1)

    def check(self, data):
        assert contents(data, "events") == contents(self.local, "events")
        place = "SELECT bad_row->>'$.data.failure.line', message FROM failures ORDER BY ALL"
        assert lakes.sql(data, place) == lakes.sql(self.local, place)


class Deliveries:
    """Three days that overlap, then the first again with fewer hits."""

    TABLES = ("events", "adobe_hits", "adobe_hits_lookups")

    def __init__(self, root):
        self.first, self.second, self.local = root / "first", root / "second", root / "local"
        hits = [feeds.hits(120, f"2018-08-0{day}", day) for day in (1, 2, 3)]
        feeds.deliver(self.first, hits[0] + hits[0][:5], "shop_2018-08-01", "parts.tsv.gz")
        feeds.deliver(self.first, hits[1] + hits[0][:40], "shop_2018-08-02", "tar.gz")
        feeds.deliver(self.first, hits[2], "shop_2018-08-03", "parts.tar.gz", parts=2)
        feeds.deliver(self.second, hits[0][20:], "shop_2018-08-01", "zip")
        self.outcomes, self.contents = {}, {}
        for source in (self.first, self.second):
            self.outcomes[source] = adobe.load(source, self.local)
            self.contents[source] = contents(self.local, *self.TABLES)
        assert [one.hits for one in self.outcomes[self.first]] == [125, 160, 120]

    def check(self, source, outcomes, data):
        assert outcomes == self.outcomes[source]
        assert contents(data, *self.TABLES) == self.contents[source]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return History(tmp_path_factory.mktemp("history"))


@pytest.fixture(scope="module")
def deliveries(tmp_path_factory):
    return Deliveries(tmp_path_factory.mktemp("deliveries"))


def test_import_equals_the_local_run_and_repeats_nothing(spark, history, tmp_path):
    assert len(spark.executors()) == 2
    summary = spark.load_archive(history.folder, tmp_path, history.schemas, SHARE_BYTES)
    assert summary == history.summary
    history.check(tmp_path)

    options = ("--data", tmp_path, "--schemas", history.schemas, "--offline")
    again = spark.command("import", history.folder / "2.gz", *options)
    assert again.startswith("New events: 0. Already there: 240.")
    history.check(tmp_path)


def test_import_with_an_executor_killed(spark, history, tmp_path):
    before, data, note = spark.executors(), tmp_path / "data", tmp_path / "victim"
    kill = ("kill", note)
    summary = spark.load_archive(history.folder, data, history.schemas, SHARE_BYTES, kill)
    assert int(note.read_text()) in before
    assert not psutil.pid_exists(int(note.read_text()))
    assert leftovers(Lake.of(data).table("events"))
    assert summary == history.summary
    history.check(data)


def test_import_on_s3_with_every_write_done_twice(spark, history, s3, tmp_path):
    source = uploaded(history.folder, f"{s3}/archive")
    summary = spark.load_archive(
        source, tmp_path, history.schemas, SHARE_BYTES, ("retry",), f"{s3}/lake"
    )
    assert summary == history.summary
    history.check(tmp_path)


def test_import_loses_a_race_and_doubles_nothing(spark, history, tmp_path):
    events, lake = lakes.lines(20), str(tmp_path / "lake")
    file = Archive(tmp_path).write(*events)
    race = ("race", tmp_path / "raced", tmp_path / "other", lake, events[5:10])
    summary = spark.load_archive(file, tmp_path / "data", history.schemas, 1 << 20, race, lake)
    assert summary == archive.Summary(new=15, duplicates=5)
    assert lakes.sql(tmp_path / "data") == [(20, 20)]


def test_files_on_an_executors_own_disk_are_not_committed(spark, history, tmp_path):
    file, data = Archive(tmp_path).write(*lakes.lines(3)), tmp_path / "data"
    with pytest.raises(PisteError, match="Keep the lake in a bucket"):
        spark.load_archive(file, data, history.schemas, 1 << 20, ("own_disk", data / "lake/events"))
    assert lakes.sql(data) == [(0, 0)]


def test_the_drivers_memory_does_not_grow_with_the_archive(spark, history, tmp_path):
    spark.executors()
    peaks = []
    for count in (20_000, 80_000):
        file = Archive(tmp_path).save(
            gzip.compress(joined(*lakes.lines(count, app_id="a" * 1000)), 1)
        )
        arguments = (file, tmp_path / str(count), history.schemas, 1 << 20)
        peaks.append(spark.peak_bytes_of_import(*arguments))
    assert peaks[1] < 1.5 * peaks[0]


def test_adobe_load_equals_the_local_run_after_a_redelivery_too(spark, deliveries, tmp_path):
    spark.executors()
    deliveries.check(deliveries.first, spark.load_feed(deliveries.first, tmp_path), tmp_path)
    printed = spark.command("adobe", "load", deliveries.second, "--data", tmp_path)
    assert "loaded 100 hits. They replace the 125 loaded before." in printed
    assert contents(tmp_path, *deliveries.TABLES) == deliveries.contents[deliveries.second]
    assert not list(tmp_path.rglob("*=staged/*.parquet"))


def test_adobe_load_with_an_executor_killed(spark, deliveries, tmp_path):
    before, data, note = spark.executors(), tmp_path / "data", tmp_path / "victim"
    outcomes = spark.load_feed(deliveries.first, data, ("kill", note))
    assert int(note.read_text()) in before
    assert not psutil.pid_exists(int(note.read_text()))
    deliveries.check(deliveries.first, outcomes, data)


def test_adobe_load_on_s3_with_every_write_done_twice(spark, deliveries, s3, tmp_path):
    source = uploaded(deliveries.first, f"{s3}/feeds")
    outcomes = spark.load_feed(source, tmp_path, ("retry",), f"{s3}/lake")
    deliveries.check(deliveries.first, outcomes, tmp_path)

    events = Lake.of(tmp_path).table("events")
    assert any("=staged/" in one.path for one in events.folder.files())
    vacuum.delete_unreferenced(events)
    assert not any("=staged/" in one.path for one in events.folder.files())


def test_a_damaged_part_fails_its_delivery_alone(spark, tmp_path):
    source = tmp_path / "feeds"
    for day in (1, 2):
        feeds.deliver(source, feeds.hits(9, seed=day), f"shop_2018-08-0{day}", "parts.tsv.gz")
    (source / "02-shop_2018-08-01.tsv.gz").write_bytes(b"not what was sent")
    outcomes = spark.load_feed(source, tmp_path / "data")
    assert [one.state for one in outcomes] == ["failed", "loaded"]
    assert outcomes == adobe.load(source, tmp_path / "local")
    assert not leftovers(Lake.of(tmp_path / "data").table("adobe_hits"))


def test_erased_people_stay_out(spark, history, tmp_path):
    data, hits, visitor = tmp_path / "data", feeds.hits(20), str(2**64 - 2)
    lakes.loader(data).close()
    erase(Person("alice", adobe_visitor_id=f"{visitor}-1"), data)
    people = [line(user_id="alice" if n % 3 else "bob", app_id="a" * 100) for n in range(12)]
    summary = spark.load_archive(Archive(tmp_path).write(*people), data, history.schemas, 2000)
    assert summary == archive.Summary(new=4, erased=8)
    assert lakes.sql(data, "SELECT user_id FROM events") == [("bob",)] * 4

    feeds.deliver(tmp_path / "feeds", hits)
    spark.load_feed(tmp_path / "feeds", data)
    others = sorted((hit["hitid_low"],) for hit in hits if hit["post_visid_high"] != visitor)
    assert len(others) < len(hits)
    assert lakes.sql(data, "SELECT hitid_low FROM adobe_hits ORDER BY 1") == others


def test_the_source_equals_the_extractor(spark, history, s3, tmp_path):
    select = "*, context.data.price string AS price, contexts[*].schema, context.data.tags[0]"
    bad_rows = tmp_path / "bad.jsonl"
    expected = piste.extract(history.folder, select, bad_rows=bad_rows).to_arrow()
    for source in (str(history.folder), uploaded(history.folder, s3)):
        folder = tmp_path / source[:2].strip("/")
        rows, tasks = spark.read(
            "snowplow", source, select=select, splitBytes=SHARE_BYTES, badRows=str(folder)
        )
        assert rows.column_names == expected.column_names
        assert rows.to_pylist() == expected.to_pylist()
        assert tasks > len(list(history.folder.iterdir()))
        assert sum(file.read_text().count("\n") for file in folder.iterdir()) == 3


def test_the_source_reads_only_the_columns_of_a_schema(spark, tmp_path):
    saved = Archive(tmp_path)
    paths = [str(saved.write(line(app_id=name, txn_id="x"), name=name)) for name in "ab"]
    rows, _ = spark.read("snowplow", paths, "APP_ID STRING, collector_tstamp TIMESTAMP")
    assert rows["APP_ID"].to_pylist() == ["a", "b"]


def test_the_source_names_mistakes_and_damage(spark, history):
    file = str(history.folder / "1.tsv")
    assert "Did you mean app_id?" in spark.read("snowplow", file, select="apid")
    assert "Did you mean select?" in spark.read("snowplow", file, selct="app_id")
    assert "txn_id is read as int" in spark.read("snowplow", file, "txn_id STRING")
    damage = spark.read("snowplow", file, select="app_id", splitBytes=SHARE_BYTES)
    assert f"{file}, line 252: the line has no tabs" in damage


def test_deltas_connector_reads_the_lake_as_it_evolves_and_is_tidied(spark, deliveries, tmp_path):
    def check(data, name):
        table = Lake.of(data).table(name)
        rows, ours = spark.sql(f"FROM delta.`{table.folder.path()}`"), table.dataset().to_table()
        assert len(rows)
        assert comparable(rows) == comparable(ours)
        return rows

    lake = Lake.of(tmp_path)
    loader = Loader(lake, offline_resolver(published(tmp_path / "schemas")), None)
    for number in range(20):
        loader.load_events([event(number, list(CARTS)[number // 7]), b"damaged %d" % number])
    rows = check(tmp_path, "events")
    assert "tags" in rows.schema.field("contexts_com_acme_cart_1").type.value_type.names

    table = lake.table("events")
    assert not Upkeep(lake).round()
    vacuum.shorten_log(table, grace=0)
    vacuum.delete_replaced(table, grace=0)
    assert (len(table.files()), leftovers(table), table.log.actions(0)) == (2, set(), None)
    loader.load_events([event(20)])
    assert len(check(tmp_path, "events")) == 21
    # The connector skips files by our statistics.
    at = "collector_tstamp = '2024-03-10 12:00:00.123'"
    assert len(spark.sql(f"SELECT event_id FROM delta.`{table.folder.path()}` WHERE {at}")) == 11
    check(tmp_path, "failures")
    for name in ("events", "adobe_hits"):
        check(deliveries.local, name)


def test_the_docs(spark):
    folder = spark.working_folder()
    Archive(folder / "archive").write(line(app_id="blog", contexts=BLOG_POST))
    feeds.deliver(folder / "feeds", feeds.hits(10))
    variables = environment(tool("spark"), folder) | {"JAVA_TOOL_OPTIONS": QUICK_START}
    del variables["PYSPARK_PYTHON"]
    exports = "".join(f"export {name}='{value}'\n" for name, value in variables.items())
    (commands,) = docs.blocks("docs/spark.md", "sh")[1:]
    first, second = commands.splitlines()
    assert "New events: 1." in docs.shell(exports + first, folder, Path(sys.executable).parent)
    # One start of Java is enough to prove. This joins the cluster that is running.
    assert "1 loaded." in spark.command(*shlex.split(second)[1:])
    printed = spark.python("\n".join(docs.blocks("docs/spark.md", "python")))
    for shown in docs.blocks("docs/spark.md", "text"):
        assert shown in printed


def test_without_the_extra(tmp_path):
    hidden = "import sys; sys.modules['pyspark'] = None; from piste.cli import main; main()"
    command = [sys.executable, "-c", hidden, "adobe", "load", ".", "--spark", "local"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stderr.startswith("Error: Spark needs an extra.")
    assert result.stderr.endswith("pip install '.[spark]'\n")


def test_without_java(tmp_path):
    variables = os.environ | environment(tool("spark"), tmp_path) | {"JAVA_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "piste", "adobe", "load", ".", "--spark", "local"]
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert result.stderr.endswith("Check --spark, and that Java 17 or later is installed.\n")
    assert "Traceback" not in result.stderr
