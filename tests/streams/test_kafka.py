import json
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path
from uuid import UUID

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from piste.errors import PisteError, TransientError
from piste.streams.backends.kafka import KafkaEndpoint
from piste.streams.consume import retrying
from piste.streams.outlet import Outlet
from support.brokers import HOST, PASSWORD, free_ports, messages, new_name, open_stream, take
from support.events import tsv
from support.pipeline import wait_until

JAVA_PARTITIONS = """
import org.apache.kafka.common.utils.Utils;
public class Place {
  public static void main(String[] keys) throws Exception {
    for (String hex : keys) {
      byte[] key = java.util.HexFormat.of().parseHex(hex);
      System.out.println(Utils.toPositive(Utils.murmur2(key)) % 7);
    }
  }
}
"""


def outlet(block, open_bad=None, **changes):
    values = {key: value for key, value in (block | changes).items() if key != "type"}
    return closing(
        Outlet(open_stream(block, **changes), KafkaEndpoint(**values), "enrich", open_bad)
    )


def test_a_key_reaches_the_partition_that_java_picks_and_a_null_one_is_random(kafka, tmp_path):
    block = kafka.stream(partitions=7)
    users = [f"user-{n}-{'é' * (n % 4)}" for n in range(40)]
    with outlet(block, partitionKey="domain_userid") as stream:
        stream.append([tsv(domain_userid=user) for user in [*users, *users, *[""] * 20]])

    placed = {(m.key().decode(), m.partition()) for m in messages(block, 7, 100)}
    (tmp_path / "Place.java").write_text(JAVA_PARTITIONS)
    command = [*kafka.java, tmp_path / "Place.java", *(user.encode().hex() for user in users)]
    by_java = set(zip(users, map(int, subprocess.check_output(command).split()), strict=True))
    assert by_java <= placed
    assert [UUID(key).version for key, _ in placed - by_java] == [4] * 20


def test_records_over_a_topics_own_limit_become_size_violations(kafka):
    good, bad = kafka.stream(**{"max.message.bytes": "50000"}), kafka.stream()
    small = [b"%04d" % n * 250 for n in range(200)]  # Together they are over the limit too.
    with outlet(bad) as failures, outlet(good, lambda: failures) as stream:
        stream.append([*small[:100], b"\x01" * 900_000, *small[100:]])
        failures.append([b"{" * 1_000_001])

        assert sorted(take(stream, 200, new_name())) == small
        rows = [json.loads(row) for row in take(failures, 2, new_name())]
    assert all("/size_violation/" in row["schema"] for row in rows)
    assert {row["data"]["failure"]["actualSizeBytes"] for row in rows} == {900_000, 1_000_001}


def test_a_limit_that_is_lowered_under_a_writer_does_not_block_it(kafka):
    good, bad = kafka.stream(), kafka.stream()
    with outlet(bad) as failures, outlet(good, lambda: failures, retries=0) as stream:
        stream.append([b"first"])
        topic = ConfigResource("topic", good["topicName"])
        entry = ConfigEntry(
            "max.message.bytes", "9000", incremental_operation=AlterConfigOpType.SET
        )
        topic.add_incremental_config(entry)
        kafka.admin.incremental_alter_configs([topic])[topic].result()
        with closing(open_stream(good)) as fresh:
            wait_until(lambda: fresh.close() or fresh.largest_record() < 9000)

        with pytest.raises(TransientError, match="too large"):  # From the delivery callback.
            stream.append([b"x" * 20_000])
        retrying(lambda: stream.append([b"x" * 20_000, b"second"]))

        assert sorted(take(stream, 2, new_name())) == [b"first", b"second"]
        assert len(take(failures, 1, new_name())) == 1


def test_a_long_key_does_not_block_a_record_near_the_limit(kafka):
    block = kafka.stream(**{"max.message.bytes": "20000"})
    with outlet(block, partitionKey="page_url") as stream:
        event = tsv(page_url="é" * 2000)
        event += b"x" * (stream.largest_record() - len(event))
        stream.append([event])

        assert take(stream, 1, new_name()) == [event]


def test_javas_tuning_is_accepted(kafka):
    shared = {"reconnect.backoff.ms": 5000, "metadata.recovery.strategy": "rebootstrap"}
    producer = {
        "enable.idempotence": False,
        "max.in.flight.requests.per.connection": 1000,
        "batch.size": 100_000,
        "max.request.size": 64_000_000,
        "compression.type": "lz4",
    }
    consumer = {"fetch.max.bytes": 50_000_000, "max.partition.fetch.bytes": 50_000_000}
    block = kafka.stream() | {"producerConf": shared | producer, "consumerConf": shared | consumer}
    with closing(open_stream(block)) as stream:
        stream.append([b"a"])

        assert take(stream, 1, new_name()) == [b"a"]


def test_more_than_the_producer_may_buffer_is_still_sent(kafka):
    records = [b"%03d" % n * 10_000 for n in range(100)]
    with closing(open_stream(kafka.stream(), byteLimit=1000)) as stream:
        stream.append(records)

        assert sorted(take(stream, 100, new_name())) == records


def test_two_readers_share_the_work_evenly(kafka):
    block, group, counts = kafka.stream(partitions=4), new_name(), Counter()
    quick = {"consumerConf": {"heartbeat.interval.ms": 200}}
    with closing(open_stream(block, **quick)) as one, closing(open_stream(block, **quick)) as two:

        def read_both():
            for stream in (one, two):
                batch = stream.read(group, 0.1, 1 << 20)
                counts[stream] += batch.records.count(b"work")
                stream.commit(batch)
                yield bool(batch.records)

        wait_until(lambda: one.append([b"hello"] * 40) or all(list(read_both())))
        one.append([b"work"] * 4000)
        wait_until(lambda: list(read_both()) and counts.total() >= 4000)

    assert counts.total() == 4000
    assert min(counts.values()) > 1700


def test_a_topic_that_is_made_again_is_read_from_its_start(kafka):
    block, group = kafka.stream(partitions=1), new_name()
    name, new = block["topicName"], [b"new %d" % n for n in range(30)]
    with closing(open_stream(block, initialPosition="LATEST")) as stream:
        stream.read(group, 0, 1 << 20)
        stream.append([b"old"] * 10)
        batch = wait_until(lambda: (batch := stream.read(group, 1, 1 << 20)).records and batch)
        kafka.admin.delete_topics([name])[name].result()
        with closing(open_stream(kafka.stream(1, name))) as writer:
            retrying(lambda: writer.append(new))
        stream.commit(batch)

        assert stream.lag(group).records == 30
        assert take(stream, 30, group) == new


def test_records_that_expired_unread_are_reported(kafka, caplog):
    block, group = kafka.stream(partitions=1), new_name()
    with closing(open_stream(block)) as stream:
        stream.append([b"read"])
        take(stream, 1, group, commit=True)
        stream.append([b"expired", b"kept"])
    (deleted,) = kafka.admin.delete_records([TopicPartition(block["topicName"], 0, 2)]).values()
    deleted.result()
    assert "expired" not in caplog.text

    with closing(open_stream(block)) as stream:
        assert take(stream, 1, group) == [b"kept"]
    assert f"to read ({block['topicName']} [0]: offset reset (at offset 1 " in caplog.text


def test_reading_without_a_broker_is_an_outage(monkeypatch):
    monkeypatch.setattr("piste.streams.backends.kafka.client.ASK_SECONDS", 0.05)
    block = {"type": "kafka", "topicName": "t", "bootstrapServers": f"{HOST}:{free_ports(1)[0]}"}
    with closing(open_stream(block)) as stream, pytest.raises(TransientError, match="topic t: "):
        stream.read("enrich", 0, 1 << 20)


def test_an_outage_leaves_no_client_behind(monkeypatch):
    monkeypatch.setattr("piste.streams.backends.kafka.client.ASK_SECONDS", 0.05)
    block = {"type": "kafka", "topicName": "t", "bootstrapServers": f"{HOST}:{free_ports(1)[0]}"}
    stream, errors = open_stream(block), []
    before = len([*Path("/dev/fd").iterdir()])
    for _ in range(10):
        with pytest.raises(TransientError) as error:
            stream.append([b"a"])
        errors.append(error)  # As if in a cycle that is not yet collected.

    assert len([*Path("/dev/fd").iterdir()]) < before + 10


def secure(kafka, password):
    escaped = password.replace('"', '\\"')
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    properties = {
        "security": {"protocol": "SASL_SSL"},
        "sasl.mechanism": "PLAIN",
        "sasl.jaas.config": f'{module} required username="piste" password="{escaped}";',
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(kafka.certificate),
        "ssl.keystore.location": str(kafka.keystore),
    }
    return kafka.stream() | {
        "bootstrapServers": f"{HOST}:{kafka.secure_port}",
        "producerConf": properties | {"buffer.memory": 9_000_000, "max.block.ms": 5, "acks": 1},
        "consumerConf": properties | {"enable.auto.commit": True, "fetch.max.wait.ms": 50},
    }


def test_javas_names_for_sasl_and_tls(kafka):
    with closing(open_stream(secure(kafka, PASSWORD))) as stream:
        retrying(lambda: stream.append([b"secret"]))

        assert take(stream, 1, new_name()) == [b"secret"]


def test_a_wrong_password_is_named_and_not_shown(kafka):
    with closing(open_stream(secure(kafka, "hunter2"))) as stream:
        with pytest.raises(TransientError, match="Authentication failed") as error:
            stream.probe()

        assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("properties", "complaint"),
    [
        ({"lingr.ms": 5}, 'No such configuration property: "lingr.ms"'),
        ({"linger.ms": "soon"}, "linger.ms must be a number"),
        ({"acks": 0}, "use all"),
        ({"sasl.jaas.config": "a.IAMLoginModule required key=hunter2;"}, "PlainLoginModule"),
        ({"ssl.truststore.location": __file__}, "keytool"),
    ],
)
def test_a_bad_property_stops_start_up(properties, complaint):
    block = {"type": "kafka", "topicName": "t", "bootstrapServers": f"{HOST}:{free_ports(1)[0]}"}

    with pytest.raises(PisteError, match=complaint) as error:
        open_stream(block, producerConf=properties)
    assert "hunter2" not in str(error.value)
