"""The configurations and commands of the deployment page, with each stage in its own process."""

import re
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import pytest
import urllib3
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException

from piste.demo.traffic import PATH
from support.brokers import HOST, free_ports, messages, new_name, open_stream, take
from support.docs import blocks
from support.pipeline import wait_until
from support.shop import write_registry
from support.stages import Stage, Tracker, landed, status, write_resolver

PAGE = "docs/deployment.md"
KAFKA, KINESIS, NSQ = blocks(PAGE, "hocon")
COLLECT, ENRICH, LOAD = (line.split()[1:] for line in blocks(PAGE, "sh")[0].splitlines())
ROLES = ("raw", "enriched", "bad")

# So that a killed member is missed in seconds.
QUICK = '{ "session.timeout.ms" = 3000, heartbeat.interval.ms = 500 }'


@pytest.fixture
def start(tmp_path):
    write_resolver(write_registry(tmp_path))
    (tmp_path / "enrichments").mkdir()
    with ExitStack() as stages:
        yield lambda name, *arguments: stages.enter_context(Stage(tmp_path, name, *arguments))


def configure(folder, text, prefix, extra=""):
    """The page's file, on loopback and with streams of this test's own."""
    text = re.sub(rf"= ({'|'.join(ROLES)})\b", rf"= {prefix}-\1", text).replace("0.0.0.0", HOST)
    text = text.replace("8080", str(free_ports(1)[0]))
    (folder / "pipeline.conf").write_text(text + extra)


def configure_kafka(folder, kafka):
    prefix = new_name()
    topics = {role: kafka.stream(4, f"{prefix}-{role}") for role in ROLES}
    groups = "".join(
        f"{stage}.input {{ appName = {prefix}-{stage}, consumerConf {QUICK} }}\n"
        for stage in ("enrich", "loader")
    )
    impatient = "collector.streams.sink.producerConf.delivery.timeout.ms = 2000\n"
    impatient += "enrich.output.good.retries = 0"
    configure(folder, KAFKA.replace("kafka:9092", kafka.address), prefix, groups + impatient)
    return prefix, topics


def assert_all_land(tracker, folder):
    acknowledged = tracker.finish()
    wait_until(lambda: set(landed(folder / "lake")) >= set(acknowledged), 120)
    return acknowledged


def test_on_kafka_every_event_lands_once_while_each_stage_and_the_broker_is_killed(
    kafka, start, tmp_path
):
    prefix, topics = configure_kafka(tmp_path, kafka)
    collector = start("collector", *COLLECT)
    enrichers = [start(f"enrich-{n}", *ENRICH) for n in (1, 2)]
    loaders = [start(f"loader-{n}", *LOAD, "--data", f"loader-{n}") for n in (1, 2)]
    url = collector.url()

    def loaded():
        """How many records the loaders have finished. Far cheaper to ask than the lake is."""
        request = [ConsumerGroupTopicPartitions(f"{prefix}-loader")]
        (answer,) = kafka.admin.list_consumer_group_offsets(request).values()
        return sum(partition.offset for partition in answer.result().topic_partitions)

    def wait_for_progress():
        tracker.wait_for_more()
        before = loaded()
        wait_until(lambda: loaded() > before, 120)

    def shares(stage):
        """How many partitions each member of a stage's group has."""
        group = f"{prefix}-{stage}"
        with suppress(KafkaException):  # Until the group exists.
            members = kafka.admin.describe_consumer_groups([group])[group].result().members
            return [len(member.assignment.topic_partitions) for member in members]

    with Tracker(url) as tracker:
        wait_until(lambda: shares("enrich") == shares("loader") == [2, 2], 120)
        for stage in (collector, *enrichers, *loaders):
            wait_for_progress()
            stage.kill()
            stage.start()

        # A loader that sleeps through its own replacement, and wakes with a stale batch or table.
        wait_until(lambda: shares("loader") == [2, 2], 120)
        loaders[0].process.send_signal(signal.SIGSTOP)
        wait_until(lambda: shares("loader") == [4], 120)
        wait_for_progress()
        loaders[0].process.send_signal(signal.SIGCONT)

        wait_for_progress()
        kafka.kill()
        try:
            wait_until(lambda: 503 in tracker.statuses and status(f"{url}/sink-health") == 503)
        finally:
            kafka.start()
        tracker.wait_for_more()
        acknowledged = assert_all_land(tracker, tmp_path)

    # Repeats may still be on their way, and must be dropped too.
    for role, group in (("raw", "enrich"), ("enriched", "loader"), ("bad", "loader-bad")):
        with closing(open_stream(topics[role])) as stream:
            wait_until(lambda g=f"{prefix}-{group}": stream.lag(g).records == 0, 120)
    wait_until(lambda: status(f"{url}/sink-health") == 200)
    for stage in (collector, *enrichers, *loaders):
        stage.stop()
        assert "Traceback" not in stage.log.read_text()
    assert landed(tmp_path / "lake") == acknowledged
    assert tracker.statuses == {200, 503}


def test_loaders_that_all_read_everything_and_enrich_that_repeats_double_nothing(
    kafka, start, tmp_path
):
    prefix, topics = configure_kafka(tmp_path, kafka)
    shared = (tmp_path / "pipeline.conf").read_text()
    collector, stages = start("collector", *COLLECT), []
    for n in (1, 2):  # Each is a group of its own, as if a rebalance had gone wrong for good.
        (tmp_path / f"{n}.conf").write_text(
            f"{shared}\nenrich.input.appName = {prefix}-e{n}\nloader.input.appName = {prefix}-l{n}"
            + "\nenrich.output.good.partitionKey = null" * (n - 1)
        )
        stages.append(start(f"enrich-{n}", *ENRICH, "--config", f"{n}.conf"))
        stages.append(start(f"loader-{n}", *LOAD, "--config", f"{n}.conf", "--data", f"d{n}"))

    with Tracker(collector.url()) as tracker:
        wait_until(lambda: landed(tmp_path / "lake"), 120)
        tracker.wait_for_more(600)
        acknowledged = assert_all_land(tracker, tmp_path)

    for role, groups in (("raw", "e1 e2"), ("enriched", "l1 l2"), ("bad", "l1-bad l2-bad")):
        with closing(open_stream(topics[role])) as stream:
            for group in groups.split():
                wait_until(lambda g=f"{prefix}-{group}": stream.lag(g).records == 0, 120)
            if role == "enriched":
                assert stream.lag("nobody").records > 1.9 * len(acknowledged)
    assert landed(tmp_path / "lake") == acknowledged


def test_on_kinesis_a_split_under_traffic_loses_nothing(kinesis, start, tmp_path, monkeypatch):
    for name, value in (("ENDPOINT_URL", kinesis.url), ("ACCESS_KEY_ID", "test")):
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    prefix = new_name()
    names = [kinesis.stream(1, f"{prefix}-{role}")["streamName"] for role in ROLES]
    configure(tmp_path, KINESIS, prefix)
    stages = [start(words[0], *words) for words in (COLLECT, ENRICH, LOAD)]

    with Tracker(stages[0].url()) as tracker:
        wait_until(lambda: landed(tmp_path / "lake"), 120)
        for name in names:
            kinesis.client.split_shard(
                StreamName=name, ShardToSplit="shardId-000000000000", NewStartingHashKey=str(2**127)
            )
            tracker.wait_for_more()
        acknowledged = assert_all_land(tracker, tmp_path)

    for stage in stages:
        stage.stop()
    assert landed(tmp_path / "lake") == acknowledged
    rows = kinesis.dynamodb.scan(TableName="piste-enrich")["Items"]
    rows.sort(key=lambda row: row["leaseKey"]["S"])
    parent, *children = (row["checkpoint"]["S"] for row in rows)
    assert (parent, [mark.isdigit() for mark in children]) == ("SHARD_END", [True, True])


def test_on_nsq_the_pipeline_runs_and_the_collector_outlasts_a_restart(nsq, start, tmp_path):
    text = NSQ.replace("= nsqlookupd", f'= "{HOST}"').replace("= nsqd", f'= "{HOST}"')
    text = text.replace("4150", str(nsq.port)).replace("4161", str(nsq.lookup_port))
    configure(tmp_path, text, new_name())
    stages = [start(words[0], *words) for words in (COLLECT, ENRICH, LOAD)]
    health = f"{stages[0].url()}/sink-health"

    with Tracker(stages[0].url()) as tracker:
        tracker.wait_for_more()
        before = assert_all_land(tracker, tmp_path)
    nsq.kill()
    try:  # With no traffic, as behind a load balancer that has seen a 503.
        wait_until(lambda: status(health) == 503)
    finally:
        nsq.start()
    wait_until(lambda: status(health) == 200)
    assert status(f"{stages[0].url()}/i?e=pv") == 200

    wait_until(lambda: len(landed(tmp_path / "lake")) == len(before) + 1, 120)
    for stage in stages:
        stage.stop()


def test_the_collector_splits_for_the_topic_keys_by_address_and_does_not_linger(
    kafka, start, tmp_path
):
    prefix = new_name()
    raw = kafka.stream(4, f"{prefix}-raw", **{"max.message.bytes": "20000"})
    configure(tmp_path, KAFKA.replace("kafka:9092", kafka.address), prefix)
    with (tmp_path / "pipeline.conf").open("a") as file:
        file.write("""
            collector.streams.useIpAddressAsPartitionKey = true
            collector.streams.buffer.timeLimit = 600000
            collector.streams.sink.producerConf { linger.ms = 600000, delivery.timeout.ms = 900000 }
        """)

    events = [{"e": "pv", "eid": f"event-{n:03}", "page": "x" * 1000} for n in range(100)]
    schema = "iglu:com.snowplowanalytics.snowplow/payload_data/jsonschema/1-0-4"
    answer = urllib3.request(
        "POST",
        start("collector", *COLLECT).url() + PATH,
        json={"schema": schema, "data": events},
        headers={"X-Forwarded-For": "192.0.2.7"},
        timeout=60,
    )

    assert answer.status == 200
    with closing(open_stream(raw)) as stream:
        parts = messages(raw, 4, stream.lag("nobody").records)
    assert len(parts) > 5
    assert len({part.partition() for part in parts}) == 1
    assert {part.key() for part in parts} == {b"192.0.2.7"}
    ids = re.findall(rb"event-\d{3}", b"".join(part.value() for part in parts))
    assert ids == [event["eid"].encode() for event in events]


def test_a_stop_in_an_outage_ends_the_process_and_keeps_the_batch(tmp_path):
    write_resolver(tmp_path)
    (tmp_path / "pipeline.conf").write_text(f"""
        input.type = embedded
        output.good.type = embedded
        output.bad {{ type = nsq, topic = bad, host = "{HOST}", port = {free_ports(1)[0]} }}
    """)
    impatient = "from piste.runtime import alone; alone._FINISHING_SECONDS = 0.1\n"
    impatient += "import runpy; runpy.run_module('piste', run_name='__main__')"
    arguments = ["--config", "pipeline.conf", "--resolver", "resolver.json", "--data", "."]
    with closing(open_stream({"type": "embedded"}, tmp_path)) as raw:
        raw.append([b"not Thrift"])
        command = [sys.executable, "-c", impatient, "enrich", *arguments]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as enrich:
            assert any("Retrying" in line for line in enrich.stderr)
            enrich.terminate()

            assert enrich.wait(60) == 1
            assert "deliver it again" in enrich.stderr.read()
        assert take(raw, 1, "enrich") == [b"not Thrift"]
