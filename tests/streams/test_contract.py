"""What every backend of the Stream protocol must do.

Each needs a fixture of its name in conftest.py, whose `stream()` gives the settings block of a new
stream. The standard streams store nothing, and have their own tests.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from piste.streams.consume import retrying
from piste.streams.endpoint import endpoints
from support.brokers import new_name, open_stream, take
from support.pipeline import wait_until

BACKENDS = [name for name in endpoints() if name != "stdio"]
PLENTY = 1 << 20

with_positions = pytest.mark.parametrize(
    "connect", [name for name in BACKENDS if name != "nsq"], indirect=True
)


@pytest.fixture
def embedded():
    return SimpleNamespace(stream=lambda: {"type": "embedded"})


@pytest.fixture(params=BACKENDS)
def connect(request, tmp_path):
    """Opens a new handle on one and the same stream."""
    block = request.getfixturevalue(request.param).stream()
    return lambda **changes: closing(open_stream(block, tmp_path, **changes))


@pytest.fixture
def group():
    return new_name()


def test_records_arrive_byte_for_byte(connect, group):
    with connect() as stream:
        largest = b"a" * min(stream.largest_record(), 2_000_000)
        records = [b"\x00\xff\n\t", largest, b"same", b"same"]
        stream.append(records, [None, "\U0001f3bf" * 128, "key", "key"])
        stream.append([])

        assert len(largest) >= 1_000_000
        assert sorted(take(stream, 4, group)) == sorted(records)


def test_reading_moves_on_without_a_commit(connect, group):
    with connect() as stream:
        stream.append([b"a"])
        take(stream, 1, group)

        assert stream.read(group, 0.3, PLENTY).records == []


def test_only_uncommitted_records_come_back_after_a_restart(connect, group):
    with connect() as stream:
        stream.append([b"done"], ["key"])
        take(stream, 1, group, commit=True)
        stream.append([b"open"], ["key"])
        take(stream, 1, group)

    with connect() as stream:
        assert take(stream, 1, group) == [b"open"]


def test_a_commit_covers_earlier_batches_and_an_older_one_does_not_rewind(connect, group):
    with connect() as stream:
        stream.append([b"a"], ["key"])
        older = wait_until(lambda: (batch := stream.read(group, 1, PLENTY)).records and batch)
        stream.append([b"b"], ["key"])
        take(stream, 1, group, commit=True)
        stream.commit(older)

    with connect() as stream:
        stream.append([b"c"], ["key"])
        assert take(stream, 1, group) == [b"c"]


def test_each_group_gets_every_record(connect, group):
    with connect() as stream:
        groups = [group, new_name()]
        for name in groups:  # An NSQ channel gets only what comes after it.
            stream.read(name, 0, PLENTY)
        stream.append([b"a"])

        assert [take(stream, 1, name, commit=True) for name in groups] == [[b"a"], [b"a"]]


def test_a_batch_is_bounded_but_never_stuck_on_a_large_record(connect, group):
    with connect() as stream:
        stream.append([bytes([n]) * 500_000 for n in range(12)])

        assert len(wait_until(lambda: stream.read(group, 1, max_bytes=1).records)) <= 3


def test_more_records_than_one_request_takes(connect, group):
    records = [b"%04d" % n for n in range(3000)]
    with connect() as stream:
        stream.append(records)

        assert sorted(take(stream, 3000, group, commit=True)) == records


def test_a_waiting_reader_gets_what_several_writers_append(connect, group):
    def write(writer):
        with connect() as stream:
            for n in range(10):
                stream.append([b"%d-%d" % (writer, n)])

    with connect() as stream, ThreadPoolExecutor() as pool:
        writers = pool.map(write, range(3))

        expected = [b"%d-%d" % (writer, n) for writer in range(3) for n in range(10)]
        assert sorted(take(stream, 30, group)) == expected
        list(writers)


def test_lag_lasts_until_the_commit_and_a_probe_adds_nothing(connect, group):
    with connect() as stream, connect() as onlooker:
        stream.probe()
        stream.append([b"a"])
        batch = wait_until(lambda: (batch := stream.read(group, 1, PLENTY)).records and batch)
        records, seconds = onlooker.lag(group)
        assert records == 1 or seconds > 0

        stream.commit(batch)
        stream.probe()
        wait_until(lambda: 0 in onlooker.lag(group))
        assert batch.records == [b"a"]


@with_positions
def test_records_with_one_key_keep_their_order(connect, group):
    with connect() as stream:
        stream.append([b"%d %02d" % (n % 5, n) for n in range(50)], [f"{n % 5}" for n in range(50)])

        by_key = sorted(take(stream, 50, group), key=lambda record: record[0])
        assert by_key == sorted(by_key)


@with_positions
def test_latest_skips_the_past_but_only_once(connect, group):
    with connect(initialPosition="LATEST") as stream:
        stream.append([b"past"], ["key"])
        time.sleep(0.01)
        assert take_nothing(stream, group)
        stream.append([b"while down"], ["key"])

    with connect(initialPosition="LATEST") as stream:
        assert take(stream, 1, group) == [b"while down"]


@with_positions
def test_at_timestamp_yields_exactly_the_later_records(connect, group):
    later = [b"later %d" % n for n in range(10)]
    with connect() as stream:
        stream.append([b"earlier %d" % n for n in range(10)])
        # A whole second, as users write it.
        time.sleep(1.01 - time.time() % 1)
        start = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        stream.append(later)

    with connect(initialPosition="AT_TIMESTAMP", initialTimestamp=start) as stream:
        assert sorted(take(stream, 10, group)) == later
        assert take_nothing(stream, group)


def take_nothing(stream, group):
    return retrying(lambda: stream.read(group, 0.3, PLENTY)).records == []
