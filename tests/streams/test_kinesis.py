"""What is particular to Kinesis. Errors that moto cannot make are injected into the client."""

from contextlib import closing
from datetime import UTC, datetime

import pytest
from botocore.exceptions import ClientError

from piste.errors import PisteError, TransientError
from piste.streams.backends.kinesis import shards
from piste.streams.backends.kinesis.checkpoints import FINISHED, OLDEST, Checkpoint
from support.brokers import new_name, open_stream, take
from support.pipeline import wait_until

THROTTLED = "ProvisionedThroughputExceededException"
QUICK = {"minBackoff": 1, "maxBackoff": 5, "maxRetries": 2}


def shard(number):
    return f"shardId-{number:012}"


def error(code):
    return ClientError({"Error": {"Code": code, "Message": "Injected"}}, "Operation")


def test_only_the_records_that_failed_are_sent_again(kinesis):
    records = [b"%02d" % n for n in range(20)]
    with closing(open_stream(kinesis.stream(), backoffPolicy=QUICK)) as stream:
        put = stream._kinesis.put_records

        def store_only_the_last(StreamName, Records):
            stored = put(StreamName=StreamName, Records=Records[-1:])["Records"]
            failure = {"ErrorCode": THROTTLED, "ErrorMessage": "Rate exceeded"}
            return {"Records": [failure] * (len(Records) - 1) + stored}

        stream._kinesis.put_records = store_only_the_last
        stream.append(records)

        assert sorted(take(stream, 20, new_name())) == records


def test_lasting_throttling_backs_off_and_then_is_an_outage(kinesis, monkeypatch):
    pauses = []
    throttled = {"minBackoff": "1 second", "maxBackoff": "3 seconds", "maxRetries": 6}
    block = kinesis.stream() | {"backoffPolicy": QUICK, "throttledBackoffPolicy": throttled}
    with closing(open_stream(block)) as stream:

        def refuse(**_):
            raise error(THROTTLED)

        stream._kinesis.put_records = refuse
        monkeypatch.setattr("time.sleep", pauses.append)
        with pytest.raises(TransientError, match="Add shards"):
            stream.append([b"a"])

    assert len(pauses) == 6
    assert 1 <= min(pauses) <= max(pauses) <= 3


@pytest.mark.parametrize("code", ["ExpiredIteratorException", THROTTLED, "InternalFailure"])
def test_reading_goes_on_from_the_same_record_after_an_error(kinesis, code):
    group, faults = new_name(), [error(code)]
    with closing(open_stream(kinesis.stream(shards=1))) as stream:
        stream.append([b"before"])
        take(stream, 1, group)
        stream.append([b"after"])
        get = stream._kinesis.get_records

        def fail_once(**arguments):
            if faults:
                raise faults.pop()
            return get(**arguments)

        stream._kinesis.get_records = fail_once
        assert (take(stream, 1, group), faults) == ([b"after"], [])


def test_workers_share_shards_and_read_parents_first_through_a_split_and_a_merge(kinesis):
    block, group, read, counts = kinesis.stream(shards=1), new_name(), [], [0, 0]
    name = {"StreamName": block["streamName"]}
    workers = [open_stream(block, workerCount=2, workerIndex=n) for n in range(2)]

    def write(generation):
        workers[0].append([generation] * 40, [str(n) for n in range(40)])

    write(b"1 parent")
    kinesis.client.split_shard(**name, ShardToSplit=shard(0), NewStartingHashKey=str(2**127))
    write(b"2 children")
    kinesis.client.merge_shards(**name, ShardToMerge=shard(1), AdjacentShardToMerge=shard(2))
    write(b"3 grandchild")

    def read_some():
        for index in (1, 0):
            batch = workers[index].read(group, 0, 100)
            read.extend(batch.records)
            counts[index] += len(batch.records)
            workers[index].commit(batch)
        return len(read) >= 120

    wait_until(read_some)
    assert read == [b"1 parent"] * 40 + [b"2 children"] * 40 + [b"3 grandchild"] * 40
    assert min(counts) > 40


def test_a_lease_table_of_the_kinesis_client_library_is_resumed(kinesis):
    block, table = kinesis.stream(shards=1), new_name()
    name = {"StreamName": block["streamName"]}
    with closing(open_stream(block, appName=table)) as stream:
        kinesis.dynamodb.create_table(
            TableName=table,
            KeySchema=[{"AttributeName": "leaseKey", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "leaseKey", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        done = kinesis.client.put_record(**name, Data=b"done", PartitionKey="a")["SequenceNumber"]
        lease = {"leaseKey": {"S": shard(0)}, "checkpoint": {"S": done}, "leaseOwner": {"S": "jvm"}}
        kinesis.dynamodb.put_item(TableName=table, Item=lease)
        stream.append([b"open"])

        assert take(stream, 1, "enrich") == [b"open"]

    kinesis.dynamodb.put_item(TableName=table, Item=lease | {"pisteFormat": {"N": "99"}})
    with pytest.raises(PisteError, match="Upgrade Piste"):
        open_stream(block, appName=table).read("enrich", 0, 1)


def leased_at(kinesis, checkpoint):
    """A new stream of one shard, and a table that holds this checkpoint for it."""
    block, table = kinesis.stream(shards=1), new_name()
    with closing(open_stream(block, appName=table)) as stream:
        stream.read("enrich", 0, 1)
    lease = {"leaseKey": {"S": shard(0)}, "checkpoint": {"S": checkpoint}}
    kinesis.dynamodb.put_item(TableName=table, Item=lease)
    return block, table


def test_a_lease_that_still_says_latest_skips_nothing_on_a_restart(kinesis):
    block, table = leased_at(kinesis, "LATEST")
    with closing(open_stream(block, appName=table)) as stream:
        stream.read("enrich", 0, 1)
        stream.append([b"while down"])

    with closing(open_stream(block, appName=table)) as stream:
        assert take(stream, 1, "enrich") == [b"while down"]


def test_a_table_that_has_finished_an_open_shard_is_named_as_another_streams(kinesis):
    block, table = leased_at(kinesis, "SHARD_END")

    with pytest.raises(TransientError, match=f"{table} has the checkpoints of another stream"):
        open_stream(block, appName=table).read("enrich", 0, 1)


def test_a_sequence_number_that_kinesis_refuses_is_named_as_another_streams(kinesis, monkeypatch):
    block = kinesis.stream(shards=1) | {"appName": new_name()}
    with closing(open_stream(block)) as stream:
        stream.append([b"a"])
        take(stream, 1, "enrich", commit=True)

    def refuse(**_):
        raise error("InvalidArgumentException")

    stream = open_stream(block)
    monkeypatch.setattr(stream._kinesis, "get_shard_iterator", refuse)
    with pytest.raises(TransientError, match="another stream"):
        stream.read("enrich", 0, 1)


def test_asking_for_the_lag_again_makes_no_new_client(kinesis, monkeypatch):
    with closing(open_stream(kinesis.stream(shards=1))) as stream:
        stream.lag("enrich")
        monkeypatch.delattr("boto3.Session")  # Metrics ask all day.

        assert stream.lag("enrich").seconds == 0


NOON = Checkpoint("AT_TIMESTAMP", 43_200_000)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ({}, {"parent": NOON, "child": NOON}),
        ({"parent": NOON}, {"child": NOON}),
        ({"parent": Checkpoint("7")}, {"child": OLDEST}),
        ({"child": Checkpoint("7")}, {"parent": FINISHED}),
    ],
)
def test_the_initial_position_never_skips_a_shard_born_later(saved, expected):
    noon = datetime(1970, 1, 1, 12, tzinfo=UTC)

    assert shards.first_checkpoints({"parent": [], "child": ["parent"]}, saved, noon) == expected


def test_a_missing_stream_is_an_outage_that_names_it(kinesis):
    stream = open_stream(kinesis.stream(), streamName="absent", backoffPolicy=QUICK)

    for use in (stream.probe, lambda: stream.append([b"a"]), lambda: stream.read("g", 0, 1)):
        with pytest.raises(TransientError, match="Kinesis stream absent"):
            use()
