import os
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from math import inf

import polars
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError
from typer.testing import CliRunner

import piste
from piste import config
from piste.cli import app
from piste.errors import PisteError, TransientError
from piste.extract import archive
from piste.lake import compaction, rewrite, vacuum
from piste.lake.location import Lake
from piste.lake.settings import LoaderSettings
from piste.lake.table import ConflictError
from piste.lake.upkeep import Upkeep, upkeep
from piste.model import clock
from piste.streams import Progress
from support.lakes import COUNTS, lines, loader, sql, stored
from support.pipeline import wait_until
from support.schemas import contexts, entity, offline_resolver, publish, uri

EVERYTHING = "FROM events ORDER BY event_id"


@pytest.fixture
def later(monkeypatch):
    def move(**time):
        now = clock.now
        monkeypatch.setattr(
            clock, "now", lambda: now() + timedelta(**time) // timedelta(0, 0, 1000)
        )

    return move


def events(data):
    return Lake.of(data).table("events")


def fill(data, commits=8, **fields):
    writer, batches = loader(data), [lines(2, **fields) for _ in range(commits)]
    for number, batch in enumerate(batches, 1):
        writer.load_events(batch, Progress("stream", 2 * number))
    return writer, batches


def test_compaction_changes_no_row_or_counter_and_says_so(lake):
    publish(lake.registry, uri("cart"), {"n": {"type": "integer"}})
    publish(
        lake.registry, uri("cart", "1-0-1"), {"n": {"type": "integer"}, "m": {"type": "string"}}
    )
    _, batches = fill(lake.folder, 6)
    lake.load(contexts=contexts(entity(uri("cart"), {"n": 1})))
    lake.load(contexts=contexts(entity(uri("cart", "1-0-1"), {"n": 2, "m": "x"})))
    before = lake.sql(EVERYTHING)

    upkeep(lake.folder)

    table = events(lake.folder)
    assert len(table.files()) == 1
    assert lake.sql(EVERYTHING) == before
    assert (table.counter("written"), table.counter("stream.stream")) == (14, 12)
    actions = table.log.actions(table.log.version)
    assert {one[k]["dataChange"] for one in actions for k in ("add", "remove") if k in one} == {
        False
    }
    for writer in (lake.loader, lake.open("another machine")):
        assert writer.load_events(batches[0]) == 0


def test_a_row_is_copied_only_a_few_times(monkeypatch):
    """A day of one-second commits, with a round every 30, through the real choice of files."""

    class Day:
        layout = type("Layout", (), {"partitions": ()})

        def files(self):
            return files

    def file(rows):
        return {
            "num_records": rows,
            "size_bytes": 40_000 + 50 * rows,
            "modification_time": clock.now(),
        }

    files, copied, most = [], 0, 0
    for _ in range(2880):
        files += [file(10) for _ in range(30)]
        for group in list(compaction.merges(Day())):
            copied += (rows := sum(one["num_records"] for one in group))
            files = [one for one in files if id(one) not in set(map(id, group))] + [file(rows)]
        most = max(most, len(files))

    assert sum(one["num_records"] for one in files) == 864_000
    assert copied / 864_000 < 7
    assert most < 15


def test_a_quiet_day_is_merged_and_a_late_event_does_not_rewrite_it(tmp_path, later):
    writer, _ = fill(tmp_path, 3)
    upkeep(tmp_path)
    assert len(events(tmp_path).files()) == 3
    later(hours=2)
    upkeep(tmp_path)
    (merged,) = events(tmp_path).paths()

    writer.load_events(lines(1))
    later(hours=2)
    upkeep(tmp_path)

    assert merged in events(tmp_path).paths()


def test_a_merge_that_another_writer_overtakes_is_dropped(tmp_path):
    fill(tmp_path, 3)
    slow, fast = events(tmp_path), events(tmp_path)
    files = slow.files()

    assert compaction.merge(fast, files[:2])
    assert not compaction.merge(slow, files)
    assert sql(tmp_path) == [(6, 6)]
    assert len(stored(slow)) == 4


def test_vacuum_spares_readers_for_their_grace_and_then_leaves_a_short_log(tmp_path, later):
    writer, batches = fill(tmp_path)
    reader = piste.connect(tmp_path)
    upkeep(tmp_path, settings=LoaderSettings(reader_grace="3 hours"))
    later(hours=2)
    upkeep(tmp_path)
    assert reader.sql(COUNTS).fetchall() == [(16, 16)]

    later(hours=2)
    upkeep(tmp_path)
    upkeep(tmp_path)

    table = events(tmp_path)
    assert stored(table) == table.paths()
    assert len(list((tmp_path / "lake/events/_delta_log").glob("*.json"))) == 1
    assert len(polars.read_delta(str(tmp_path / "lake/events"))) == table.counter("written") == 16
    assert writer.load_events(batches[0] + lines(1)) == 1


def test_files_outlive_the_commit_that_replaced_them(tmp_path, later, monkeypatch):
    monkeypatch.setattr(vacuum, "KEPT_COMMITS", 0)
    fill(tmp_path)
    table = events(tmp_path)
    for path in table.paths():  # Old enough to pass for orphans.
        os.utime(table.folder.path(path), (0, 0))
    upkeep(tmp_path)
    upkeep(tmp_path)
    vacuum.delete_orphans(table)
    assert table.log.actions(8) is None
    assert len(stored(table)) == 9

    later(hours=2)
    upkeep(tmp_path)
    assert len(stored(table)) == 1


@pytest.mark.parametrize(("slow", "error"), [(0, ConflictError), (inf, TransientError)])
def test_a_writer_that_slept_through_log_clean_up_cannot_commit_into_the_gap(
    tmp_path, monkeypatch, slow, error
):
    monkeypatch.setattr("piste.lake.log._SLOW_SECONDS", slow)  # A suspended machine loses no time.
    writer, _ = fill(tmp_path, 1)
    asleep, table = events(tmp_path), events(tmp_path)
    stamp = asleep.next_stamp()
    assert asleep.counter("claim") == asleep.counter("swept") == 0
    for _ in range(3):
        writer.load_events(lines(1))
    vacuum.shorten_log(table, -5000)
    assert table.log.actions(2) is None

    with pytest.raises(error):
        asleep.commit([], stamp)
    asleep.refresh()
    assert asleep.counter("written") == 5


def test_orphans_go_once_no_writer_can_still_commit_them(tmp_path, later):
    fill(tmp_path, 1)
    table = events(tmp_path)
    orphans = table.write(table.read(table.files()[0]))
    upkeep(tmp_path)
    assert len(stored(table)) == 2

    later(days=3)
    upkeep(tmp_path)

    assert stored(table) == table.paths()
    with pytest.raises(TransientError, match="cleared away"):
        table.change(lambda: table.commit(orphans, table.next_stamp()))
    assert sql(tmp_path) == [(2, 2)]


def test_rows_are_removed_and_counted_and_their_files_deleted_at_once(tmp_path):
    writer = loader(tmp_path)
    for batch in (lines(2, user_id="x"), lines(1, user_id="x") + lines(2), lines(1, user_id="y")):
        writer.load_events(batch)
    table, kept = (
        events(tmp_path),
        sql(tmp_path, "FROM events WHERE user_id IS DISTINCT FROM 'x' ORDER BY event_id"),
    )
    uncommitted = table.write(table.read(table.files()[0]))

    def erase():
        return rewrite.rewrite(table, ["user_id"], lambda r: pc.equal(r[0], "x"), counter="erased")

    assert (erase(), erase(), events(tmp_path).counter("erased")) == (3, 0, 3)
    assert vacuum.delete_unreferenced(table) == 3
    assert stored(table) == table.paths()
    with pytest.raises(TransientError, match="cleared away"):
        table.commit(uncommitted, table.next_stamp())
    assert sql(tmp_path, EVERYTHING) == kept
    assert writer.load_events(lines(1)) == 1


def test_a_removal_follows_rows_that_compaction_moves_meanwhile(tmp_path):
    loader(tmp_path).load_events(lines(1))
    fill(tmp_path, 2, user_id="x")
    table, other = events(tmp_path), events(tmp_path)

    def matches(rows):
        if len(other.files()) > 1:
            compaction.merge(other, other.files())
        return pc.equal(rows["user_id"], "x")

    assert rewrite.rewrite(table, ["user_id"], matches, counter="erased") == 4
    assert (table.counter("erased"), sql(tmp_path)) == (4, [(1, 1)])


def test_retention_is_off_until_set_and_counts_what_it_removes(tmp_path):
    today, writer = datetime.now(UTC).date(), loader(tmp_path / "data")
    for age in (0, 29, 32, 400):
        writer.load_events(lines(2, str(today - timedelta(age))))
    upkeep(tmp_path / "data")
    assert sql(tmp_path / "data") == [(8, 8)]
    (tmp_path / "piste.hocon").write_text("loader.retention { events = 30 days }")

    with chdir(tmp_path):
        result = CliRunner().invoke(app, ["upkeep", "--data", "data", "--config", "piste.hocon"])

    assert result.exit_code == 0, result.exception
    assert sql(tmp_path / "data") == [(4, 4)]
    assert events(tmp_path / "data").counter("expired") == 4


def test_a_retention_that_cannot_be_meant_is_refused(tmp_path):
    def settings(text):
        (tmp_path / "conf").write_text(f"retention {{ {text} }}")
        return config.parse(LoaderSettings, config.read_hocon(tmp_path / "conf"), tmp_path)

    assert settings('my_shop.hits = 2d, "b.adobe_hits" = 2d').retention.keys() == {
        "my_shop.hits",
        "b.adobe_hits",
    }
    with pytest.raises(PisteError, match="events"):
        settings("events = 30")  # Milliseconds.
    loader(tmp_path)
    with pytest.raises(PisteError, match="Did you mean events"):
        upkeep(tmp_path, settings=settings("event = 2d"))


def test_a_table_of_an_earlier_release_gets_the_settings_for_upkeep(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("piste.lake.log.PROPERTIES", {})
        fill(tmp_path)
    upkeep(tmp_path)

    properties = DeltaTable(tmp_path / "lake/events").metadata().configuration
    assert properties["delta.enableExpiredLogCleanup"] == "false"
    assert properties["piste.format"] == "1"
    assert sql(tmp_path) == [(16, 16)]


def test_a_damaged_file_stops_only_its_own_merge(tmp_path):
    fill(tmp_path, day="2024-03-10")
    fill(tmp_path, day="2024-03-11")
    next(tmp_path.glob("lake/events/*/*-10/*")).write_bytes(b"")

    with pytest.raises(PisteError, match="is damaged"):
        upkeep(tmp_path)
    assert len(events(tmp_path).files()) == 9
    assert len(stored(events(tmp_path))) == 17


def test_upkeep_runs_beside_loaders(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(vacuum, "KEPT_COMMITS", 10)
    writers = [loader(tmp_path), loader(tmp_path / "other", str(tmp_path / "lake"))]
    with Upkeep(Lake.of(tmp_path)).running(every=0.05):
        for number in range(40):
            batch = lines(2)
            assert [writers[(number + n) % 2].load_events(batch) for n in (0, 1)] == [2, 0]
        wait_until(lambda: len(events(tmp_path).files()) < 15)

    assert sql(tmp_path) == [(80, 80)]
    assert events(tmp_path).counter("written") == 80
    assert not caplog.records


def test_an_import_tends_a_lake_that_has_no_loader(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "COMMIT_BYTES", 1)
    monkeypatch.setattr("piste.extract.blocks._MOST_PARTS", 1)
    files = [tmp_path / f"{n}.tsv" for n in range(8)]
    for file in files:
        file.write_bytes(lines(1)[0] + b"\n")

    archive.load(files, Lake.of(tmp_path), offline_resolver())

    assert len(events(tmp_path).files()) == 1
    assert sql(tmp_path) == [(8, 8)]


def test_a_commit_that_lands_behind_a_cleaned_log_is_not_taken_for_stored(tmp_path):
    writer, _ = fill(tmp_path, 1)
    paused = events(tmp_path)
    delta = paused.log.delta

    class PausedBeforeItsWrite:
        def __getattr__(self, name):
            return getattr(delta, name)

        def create_write_transaction(self, *_, **__):
            for _ in range(3):
                writer.load_events(lines(1))
            vacuum.shorten_log(events(tmp_path), -5000)  # The write would now meet no conflict.

    paused.log.delta = PausedBeforeItsWrite()

    with pytest.raises(TransientError, match="too long"):
        paused.commit([], paused.next_stamp(), {"written": 99})
    assert paused.counter("written") == 5


def test_a_commit_whose_answer_is_lost_until_after_clean_up_keeps_its_files(tmp_path):
    fill(tmp_path, 2)
    paused = events(tmp_path)
    delta = paused.log.delta

    class PausedBeforeItsRetry:
        def __getattr__(self, name):
            return getattr(delta, name)

        def create_write_transaction(self, *arguments, **options):
            delta.create_write_transaction(*arguments, **options)
            writer_elsewhere.load_events(lines(1))
            vacuum.shorten_log(events(tmp_path), -5000)
            paused.log.delta = delta
            raise CommitFailedError("Version already exists")

    writer_elsewhere = loader(tmp_path / "other", str(tmp_path / "lake"))
    paused.log.delta = PausedBeforeItsRetry()

    with pytest.raises(TransientError, match="too long"):
        compaction.merge(paused, paused.files())
    assert sql(tmp_path) == [(5, 5)]
