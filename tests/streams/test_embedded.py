import shutil
import sqlite3
from contextlib import closing, suppress
from random import Random
from threading import Event
from types import SimpleNamespace

import msgspec
import pytest

from piste.errors import PisteError, TransientError
from piste.streams import Progress, ledger, rewriting
from piste.streams.consume import Subscription, consume
from piste.streams.embedded import EmbeddedStream, StreamSettings
from support.pipeline import wait_until

MIB = 1 << 20
NOISE = Random(1).randbytes(MIB)
"""A record that takes as much room compressed."""


@pytest.fixture
def connect(tmp_path):
    def connect(retention="1 hour"):
        return EmbeddedStream(tmp_path / "stream.sqlite", StreamSettings(retention=retention))

    return connect


def read(stream, group):
    return stream.read(group, 0, 1 << 20)


def test_a_record_is_trimmed_once_every_group_has_passed_it_and_it_is_old(connect):
    stream = connect()
    stream.append([b"a"])
    fast, slow = read(stream, "fast"), read(stream, "slow")
    stream.commit(fast)
    assert read(connect("0 seconds"), "slow").records == [b"a"]

    stream.commit(slow)
    read(connect(), "slow")
    late = read(stream, "late")
    assert late.records == [b"a"]

    stream.commit(late)
    read(connect("0 seconds"), "slow")
    assert read(stream, "too late").records == []


def test_trimming_leaves_no_trace_and_keeps_the_count(connect, tmp_path):
    stream = connect()
    stream.append([b"PERSON" * 5000, b"b"])  # Over a page, and too short to be compressed.
    stream.commit(first := read(stream, "reader"))
    stream.close()
    stream = connect("0 seconds")
    read(stream, "reader")
    stream.append([b"c"])

    assert (stream.appended(), stream.lag("reader").records) == (3, 1)
    assert read(stream, "reader").progress == Progress(first.progress.stream_id, 3, 2)
    stream.close()
    assert not any(b"PERSON" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_full_disk_is_an_outage_that_stores_nothing(connect):
    stream = connect()
    stream._db.execute("PRAGMA max_page_count = 100")

    with pytest.raises(TransientError, match="full"):
        stream.append([NOISE] * 3)
    stream.append([b"fits"])
    assert read(stream, "reader").records == [b"fits"]


def test_a_stream_from_a_later_release_is_refused(connect, tmp_path):
    sqlite3.connect(tmp_path / "stream.sqlite").execute("PRAGMA user_version = 99")

    with pytest.raises(PisteError, match=r"format 99.*Upgrade Piste"):
        connect()


@pytest.mark.parametrize("count", [1, 15, 16, 2000, 70_000])
def test_chunks_of_any_size_are_read_counted_and_edited(connect, tmp_path, count):
    stream, path = connect(), tmp_path / "stream.sqlite"
    records = [b"record %d of many" % number for number in range(count)]
    stream.append(records)

    assert rewriting.rewrite(path, lambda it: b"edited" if it == records[0] else it) == {0}
    assert ledger.read(path, "reader").held == count
    assert stream.read("reader", 0, 10 * MIB).records == [b"edited", *records[1:]]


def test_a_batch_is_limited_by_its_records_and_not_by_their_compressed_size(connect, disk):
    stream = connect()
    stream.append([b"a" * MIB] * 30)

    assert disk.used() < MIB
    assert len(stream.read("reader", 0, 2 * MIB).records) == 2


def test_a_stream_of_format_1_is_read_and_marked_as_later(connect, tmp_path):
    connect().close()
    with closing(sqlite3.connect(tmp_path / "stream.sqlite", isolation_level=None)) as db:
        db.execute("INSERT INTO chunks VALUES (1, 0, ?)", [msgspec.msgpack.encode([NOISE])])
        db.execute("PRAGMA user_version = 1")

        assert read(connect(), "reader").records == [NOISE]
        assert db.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_consumer_commits_only_after_its_handler_outlasts_an_outage(connect):
    stream, stop, lag_at_each_try = connect(), Event(), []
    stream.append([b"a"])
    stop.set()

    def handle(batch):
        lag_at_each_try.append(stream.lag("reader").records)
        if len(lag_at_each_try) < 3:
            raise TransientError("Down.")

    consume("reader", [Subscription(stream, handle, 1000)], stop, pace=0)

    assert (lag_at_each_try, stream.lag("reader").records) == ([1, 1, 1], 0)


class Disk:
    """Says that the streams' folder is on a disk of `size` bytes."""

    def __init__(self, folder):
        self.folder, self.size = folder, 1 << 40

    def used(self):
        return sum(file.stat().st_size for file in self.folder.iterdir())

    def leave(self, free):
        self.size = self.used() + free

    def usage(self, _):
        return SimpleNamespace(total=self.size, free=self.size - self.used())


@pytest.fixture
def disk(tmp_path, monkeypatch):
    disk = Disk(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", disk.usage)
    return disk


def test_the_entrance_closes_first_and_opens_again_with_a_margin(connect, disk):
    entrance, inner, record = connect(), connect(), [NOISE]
    entrance.is_entrance, reserve = True, entrance.room.reserve

    def takes(stream, free):
        disk.leave(int(free * reserve))
        with suppress(TransientError):
            stream.append(record)
            return True
        return False

    assert [takes(entrance, free) for free in (1.05, 0.9, 1.05, 1.2)] == [True, False, False, True]
    assert [takes(inner, free) for free in (0.9, 0.4, 0.6)] == [True, False, True]
    assert entrance.appended() == 4


@pytest.mark.parametrize("from_last_release", [False, True])
@pytest.mark.parametrize("cause", ["retention", "shortage"])
def test_trimming_gives_the_space_back(connect, disk, tmp_path, cause, from_last_release):
    stream = connect("0 seconds" if cause == "retention" else "1 hour")
    stream.append([NOISE] * 30)
    if from_last_release:
        stream.close()
        with closing(sqlite3.connect(tmp_path / "stream.sqlite")) as db:
            db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
        stream = connect("0 seconds" if cause == "retention" else "1 hour")
    finished = stream.read("reader", 0, 100 * MIB)
    stream.append([b"unread"])
    stream.commit(finished)
    if cause == "shortage":
        disk.leave(stream.room.reserve)

    def has_shrunk():
        stream.read("reader", 0, MIB)
        return disk.used() < 15 * MIB

    wait_until(has_shrunk)
    assert (read(connect(), "reader").records, stream.appended()) == ([b"unread"], 31)


def test_a_refused_writer_trims_for_a_reader_that_is_held_up(connect, disk):
    reader, writer = connect(), connect()
    writer.append([NOISE] * 14)
    reader.commit(reader.read("reader", 0, 100 * MIB))
    disk.leave(writer.room.reserve // 2 - MIB)

    with pytest.raises(TransientError, match=r"nearly full.*Make room"):
        writer.append([NOISE])
    assert writer.room.free() > writer.room.reserve // 2
