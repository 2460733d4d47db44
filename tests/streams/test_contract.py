"""What every backend of the Stream protocol must do. Add a backend to `connect`."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from piste.streams.embedded import EmbeddedStream, StreamSettings

PLENTY = 1 << 20


@pytest.fixture
def connect_embedded(tmp_path):
    return lambda: EmbeddedStream(tmp_path / "stream.sqlite", StreamSettings())


@pytest.fixture(params=["embedded"])
def connect(request):
    """Opens a new handle on one and the same stream."""
    backend = request.getfixturevalue(f"connect_{request.param}")
    return lambda: closing(backend())


def take(stream, count, group="reader", commit=False):
    records, deadline = [], time.monotonic() + 30
    while len(records) < count and time.monotonic() < deadline:
        batch = stream.read(group, 1, PLENTY)
        records += batch.records
        if commit:
            stream.commit(batch)
    return sorted(records)


def test_records_arrive_byte_for_byte(connect):
    records = [b"\x00\xff\n\t", b"a" * 900_000, b"same", b"same"]
    with connect() as stream:
        stream.append(records)
        stream.append([])

        assert take(stream, 4) == sorted(records)


def test_reading_moves_on_without_a_commit(connect):
    with connect() as stream:
        stream.append([b"a"])
        take(stream, 1)

        assert stream.read("reader", 0.1, PLENTY).records == []


def test_only_uncommitted_records_come_back_after_a_restart(connect):
    with connect() as stream:
        stream.append([b"done"])
        take(stream, 1, commit=True)
        stream.append([b"open"])
        take(stream, 1)

    with connect() as stream:
        assert take(stream, 1) == [b"open"]


def test_committing_an_older_batch_does_not_rewind(connect):
    with connect() as stream:
        stream.append([b"a"])
        older = stream.read("reader", 30, PLENTY)
        stream.append([b"b"])
        take(stream, 1, commit=True)
        stream.commit(older)

    with connect() as stream:
        assert stream.read("reader", 0.1, PLENTY).records == []


def test_each_group_gets_every_record(connect):
    with connect() as stream:
        stream.append([b"a"])

        assert take(stream, 1, "one", commit=True) == take(stream, 1, "other") == [b"a"]


def test_a_batch_is_bounded_but_never_stuck_on_a_large_record(connect):
    with connect() as stream:
        stream.append([bytes([n]) * 500_000 for n in range(20)])

        assert 1 <= len(stream.read("reader", 30, max_bytes=1).records) <= 3


def test_a_waiting_reader_gets_what_several_writers_append(connect):
    def write(writer):
        with connect() as stream:
            for n in range(20):
                stream.append([b"%d-%d" % (writer, n)])

    with connect() as stream, ThreadPoolExecutor() as pool:
        writers = pool.map(write, range(3))

        assert take(stream, 60) == sorted(b"%d-%d" % (w, n) for w in range(3) for n in range(20))
        list(writers)
