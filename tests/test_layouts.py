"""Each generation of Snowplow's config files."""

import base64
import logging
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from piste import config
from piste.config import Document
from piste.errors import PisteError
from piste.runtime import arguments, reference
from piste.runtime.layouts import read_collector, read_enrich, read_loader
from support.docs import ROOT, blocks, shell

R93_COLLECTOR = """
collector {
  interface = "0.0.0.0"
  port = 8080
  port = ${?COLLECTOR_PORT}
  p3p { policyRef = "/w3c/p3p.xml", CP = "NOI DSP" }
  cookie { enabled = true, expiration = "365 days", name = sp, domain = "example.com" }
  sink = "SINK"
  streams {
    good = good-events
    bad = bad-events
    useIpAddressAsPartitionKey = true
    kinesis {
      region = "eu-west-1"
      customEndpoint = "localhost:4567"
      threadPoolSize = 10
      aws { accessKey = iam, secretKey = iam }
      backoffPolicy { minBackoff = 3000, maxBackoff = 600000 }
    }
    kafka { brokers = "one:9092,two:9092", retries = 0 }
    buffer { byteLimit = 4500000, recordLimit = 400, timeLimit = 60000 }
  }
}
akka { loglevel = DEBUG, http.server.parsing.max-uri-length = 32768 }
"""
R93_ENRICH = """
enrich {
  source = KIND
  sink = KIND
  aws { accessKey = AKIA, secretKey = hunter2 }
  streams {
    in.raw = good-events
    out { enriched = enriched-events, bad = bad-events, partitionKey = user_ipaddress }
    kinesis {
      region = "eu-west-1"
      maxRecords = 5000
      initialPosition = AT_TIMESTAMP
      initialTimestamp = "2017-05-17T10:00:00Z"
      backoffPolicy { minBackoff = 50, maxBackoff = 1000 }
    }
    kafka { brokers = "one:9092", retries = 0 }
    nsq { rawChannel = ours, host = nsqd, port = 4250, lookupHost = lookupd, lookupPort = 4261 }
    buffer { byteLimit = 4500000, recordLimit = 500, timeLimit = 250 }
    appName = stream-enrich
  }
  monitoring.snowplow { collectorUri = "example.com", collectorPort = 80, appId = e, method = GET }
}
"""


def read(reader, text):
    return reader(Document("app.conf", config.parse_hocon(text, "app.conf", Path())))


def test_an_r93_collector_on_kafka(monkeypatch, caplog):
    monkeypatch.setenv("COLLECTOR_PORT", "9000")
    with caplog.at_level(logging.INFO):
        settings, streams = read(read_collector, R93_COLLECTOR.replace("SINK", "kafka"))

    collector, raw = settings.collector, streams["raw"]
    assert (collector.port, collector.max_bytes) == (9000, 1_000_000)
    assert collector.use_ip_address_as_partition_key
    assert (collector.cookie.secure, collector.cookie.same_site) == (False, None)
    assert (raw.topic_name, streams["bad"].topic_name) == ("good-events", "bad-events")
    assert (raw.bootstrap_servers, raw.retries, raw.byte_limit) == ("one:9092,two:9092", 0, 4500000)
    assert caplog.messages == [
        "app.conf: these keys have no effect of their own: akka, collector.streams.buffer."
        "recordLimit, collector.streams.buffer.timeLimit, collector.streams.kinesis."
    ]


def test_an_r93_collector_on_kinesis():
    raw = read(read_collector, R93_COLLECTOR.replace("SINK", "kinesis")).streams["raw"]

    assert (raw.stream_name, raw.record_limit) == ("good-events", 400)
    assert (raw.custom_endpoint, raw.aws.for_boto()) == ("https://localhost:4567", {})
    assert raw.backoff_policy.min_backoff == timedelta(seconds=3)


def test_a_2x_collector_without_its_wrapper():
    settings, streams = read(
        read_collector,
        """port = 80, telemetry.disable = true, pekko.loglevel = INFO
        paths { "/com.acme/t" = "/com.snowplowanalytics.snowplow/tp2" }
        streams {
          good = g, bad = b, buffer.timeLimit = 5000
          sink {
            enabled = kafka, brokers = "k:9092", maxBytes = 500000, threadPoolSize = 10
            producerConf { acks = all, "compression.type" = lz4, security.protocol = SSL }
          }
        }""",
    )

    assert (settings.collector.max_bytes, settings.collector.cookie.secure) == (500_000, True)
    assert "/com.acme/t" in settings.collector.paths
    properties = {"acks": "all", "compression.type": "lz4", "security.protocol": "SSL"}
    assert streams["bad"].producer_conf == properties


def test_the_latest_collector_names_no_broker():
    _, streams = read(
        read_collector,
        """collector { license.accept = true, streams {
          good { name = g, region = us-east-1, customEndpoint = "http://k" }
          good.buffer.recordLimit = 50
          bad = ${collector.streams.good} { name = b }
        } }""",
    )

    assert [(s.stream_name, s.record_limit, s.custom_endpoint) for s in streams.values()] == [
        ("g", 50, "http://k"),
        ("b", 50, "http://k"),
    ]


def test_r93_enrich_on_each_broker():
    kafka, kinesis, nsq = (
        read(read_enrich, R93_ENRICH.replace("KIND", kind)).streams
        for kind in ("kafka", "kinesis", "nsq")
    )

    assert (kafka["raw"].topic_name, kafka["raw"].app_name) == ("good-events", "stream-enrich")
    assert kafka["raw"].start_time() is None
    assert [stream.partition_key for stream in kafka.values()] == [None, "user_ipaddress", None]
    assert kinesis["raw"].start_time() == datetime(2017, 5, 17, 10, tzinfo=UTC)
    assert kinesis["bad"].aws.for_boto()["aws_secret_access_key"] == "hunter2"
    assert "hunter2" not in repr(kinesis)
    assert (nsq["raw"].channel("enrich"), nsq["raw"].lookup_port) == ("ours", 4261)
    assert (nsq["enriched"].topic, nsq["enriched"].port) == ("enriched-events", 4250)


def test_2x_enrich_from_kinesis_to_kafka_and_nsq():
    settings, streams = read(
        read_enrich,
        """{
        "input": {
          "type": "Kinesis", "streamName": "raw", "appName": "app", "bufferSize": 3
          "initialPosition": { "type": "AT_TIMESTAMP", "timestamp": "2020-07-17T10:00:00" }
          "retrievalMode": { "type": "Polling", "maxRecords": 1000 }
        }
        "output": {
          "good": {
            "type": "Kafka", "topicName": "enriched", "bootstrapServers": "k:9092"
            "partitionKey": "event_id", "headers": []
          }
          "pii": { "type": "Kafka", "topicName": "pii", "bootstrapServers": "k:9092" }
          "bad": { "type": "Nsq", "topic": "bad", "nsqdHost": "n", "nsqdPort": 4150 }
        }
        "assetsUpdatePeriod": "7 days"
        }""",
    )

    assert settings.enrich.assets_update_period == timedelta(days=7)
    assert streams["raw"].start_time() == datetime(2020, 7, 17, 10, tzinfo=UTC)
    assert (streams["raw"].max_records, streams["enriched"].partition_key) == (1000, "event_id")
    assert streams["bad"].host == "n"


def test_the_latest_enrich_takes_its_group_and_start_from_the_consumers_properties():
    _, streams = read(
        read_enrich,
        """input {
          topicName = raw, bootstrapServers = "k:9092"
          consumerConf { "group.id" = ours, "auto.offset.reset" = latest }
        }
        output.good { topicName = enriched, bootstrapServers = "k:9092", maxRecordSize = 90000 }
        output.bad { topicName = bad, bootstrapServers = "k:9092" }""",
    )

    assert (streams["raw"].app_name, streams["raw"].initial_position) == ("ours", "LATEST")
    assert streams["enriched"].max_bytes == 90_000


@pytest.mark.parametrize(
    ("sink", "tuning"),
    [
        ("kafka", "kafkaTimeouts"),
        ("kinesis", "sqsMaxBytes"),
        ("kinesis", "startupCheckInterval"),
    ],
)
def test_the_tuning_in_a_collectors_sample_is_named_in_the_log(sink, tuning, caplog):
    text = f"""collector {{
      prometheusMetrics.enabled = false
      streams {{ good = g, bad = b, sink {{ enabled = {sink}, brokers = k, {tuning} = 1 }} }}
    }}"""
    with caplog.at_level(logging.INFO):
        read(read_collector, text)

    assert f"collector.streams.sink.{tuning}" in caplog.text
    assert "collector.prometheusMetrics" in caplog.text


def test_enrich_on_kinesis_takes_over_snowplows_default_table():
    _, streams = read(
        read_enrich,
        """input { streamName = raw, checkpointThrottledBackoffPolicy.minBackoff = 100 millis }
        output {
          good { streamName = enriched, jsonOutput = false, partitionKey = app_id }
          bad.streamName = bad
          failed = null
        }
        decompression.maxBytesInBatch = 10, blobClients.accounts = [], sentry.dsn = d""",
    )

    assert streams["raw"].table("enrich") == "snowplow-enrich-kinesis"
    assert streams["enriched"].partition_key == "app_id"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_in_either_alphabet_or_wrapped(encode):
    text = "???>>>" * 20
    argument = encode(f'\ufeffa = "{text}"\r\n'.encode()).decode()

    assert arguments.config_file(argument).values == {"a": text}


def test_an_empty_file_does_not_mean_the_embedded_streams(tmp_path):
    (tmp_path / "app.conf").write_text("# Nothing was filled in.\n")

    with pytest.raises(PisteError, match=r"app\.conf has no settings"):
        arguments.config_file(str(tmp_path / "app.conf"))


def test_the_compose_files_config_suits_every_stage():
    text = yaml.safe_load((ROOT / "compose.yaml").read_text())["configs"]["pipeline"]["content"]

    layouts = [read(reader, text) for reader in (read_collector, read_enrich, read_loader)]
    assert all(s.topic_name == role for _, streams in layouts for role, s in streams.items())
    assert layouts[2].streams["bad"].app_name == "loader-bad"


KAFKA_COLLECTOR = R93_COLLECTOR.replace("SINK", "kafka")
KINESIS_ENRICH = R93_ENRICH.replace("KIND", "kinesis")


@pytest.mark.parametrize(
    ("text", "wrong", "complaint"),
    [
        (
            KAFKA_COLLECTOR,
            ("brokers", "brokres"),
            "collector.streams.kafka.brokres is not a setting. Did you mean brokers?",
        ),
        (KAFKA_COLLECTOR, ("name = sp", "nmae = sp"), "collector.cookie.nmae is not a setting"),
        (KAFKA_COLLECTOR, ("streams", "stream"), "Did you mean streams?"),
        (KAFKA_COLLECTOR, ("byteLimit", "byteLimt"), "buffer.byteLimt is not a setting. Did you"),
        (KAFKA_COLLECTOR, ("= 4500000", "= lots"), "collector.streams.buffer.byteLimit: Input"),
        (KAFKA_COLLECTOR, ("= good-events", '= "a b"'), "collector.streams.good: String"),
        (KAFKA_COLLECTOR, ("good = good-events", ""), "collector.streams.good is missing"),
        (KAFKA_COLLECTOR, ('"kafka"', "kafak"), "no stream of type kafak. Did you mean kafka?"),
        (
            KAFKA_COLLECTOR,
            ("retries = 0", "sqsGoodBuffer = q"),
            "collector.streams.kafka.sqsGoodBuffer is not supported",
        ),
        (KAFKA_COLLECTOR, ("retries = 0", "sqs.region = r"), "kafka.sqs is not supported"),
        (KINESIS_ENRICH, ("maxRecords = 5000", "jsonOutput = true"), "always written as TSV"),
        (KINESIS_ENRICH, ("initialTimestamp =", "#"), "AT_TIMESTAMP needs initialTimestamp"),
        (KINESIS_ENRICH, ("2017-05-17T", "17 May "), "enrich.streams.kinesis.initialTimestamp"),
        (
            KINESIS_ENRICH,
            ("= user_ipaddress", "= ip"),
            "enrich.streams.out.partitionKey: an event has no",
        ),
        (KINESIS_ENRICH, ("partitionKey", "partitionkey"), "Did you mean partitionKey?"),
        (KINESIS_ENRICH, ("minBackoff", "minBackof"), "Did you mean minBackoff?"),
        (KINESIS_ENRICH, ("= AKIA", "= iam"), "enrich.aws: give both parts"),
        (KINESIS_ENRICH, ("bad = ", "failed = f, bad = "), "streams.out.failed is not supported"),
        ("input.type = stdin, output.good.type = stdout", ("", ""), "output.bad is missing"),
        ("input.type = stdin, outptu.good.type = stdout", ("", ""), "Did you mean output?"),
        (KINESIS_ENRICH, ("source = kinesis", ""), "does not say which broker"),
    ],
)
def test_a_mistake_names_the_file_and_its_own_key(text, wrong, complaint):
    with pytest.raises(PisteError, match=r"^app\.conf: ") as error:
        read(read_collector if text == KAFKA_COLLECTOR else read_enrich, text.replace(*wrong))

    assert complaint in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("reader", "text", "key"),
    [
        (read_collector, "collector.port = 1, doNotTrackCookie.name = dnt", "doNotTrackCookie"),
        (read_collector, "collector.port = 1, streams { good = a, bad = b }", "streams.good"),
        (read_enrich, "enrich.maxJsonDepth = 50, input.type = stdin", "input"),
        (read_loader, "loader {}, input.type = kafka", "input"),
    ],
)
def test_a_setting_outside_its_block_is_not_passed_over(reader, text, key):
    with pytest.raises(PisteError, match=rf"app\.conf: {key} is outside"):
        read(reader, text)


def test_keys_outside_the_block_may_serve_substitutions_or_piste_up():
    text = "port = 1, collector.port = ${port}, streams.retention = 1 day"

    assert read(read_collector, text).settings.collector.port == 1


def test_blanks_in_features_that_are_off_mean_the_defaults():
    text = """cookieBounce { enabled = false, name = "", fallbackNetworkUserId = "" }
              redirectMacro { enabled = false, placeholder = "" }"""
    settings = read(read_collector, text).settings.collector

    assert settings.cookie_bounce.name == "n3pc"
    assert settings.redirect_macro.placeholder == "${SP_NUID}"


VOCABULARY = """collector enrich loader streams sink source input output good bad in out raw
    enriched type enabled kafka kinesis nsq stdout name brokers buffer aws cookie consumerConf"""
WORDS = st.sampled_from(VOCABULARY.split())
TREES = st.recursive(
    WORDS | st.none() | st.integers(0, 2) | st.just([]), lambda inner: st.dictionaries(WORDS, inner)
)


@given(st.sampled_from([read_collector, read_enrich, read_loader]), st.dictionaries(WORDS, TREES))
def test_any_arrangement_is_read_or_refused_clearly(reader, values):
    with suppress(PisteError):
        assert "bad" in reader(Document("app.conf", values)).streams


@pytest.mark.parametrize(
    ("kind", "library"), [("kafka", "confluent_kafka"), ("kinesis", "botocore.exceptions")]
)
def test_a_missing_extra_prints_its_install_command(monkeypatch, kind, library):
    for name in [name for name in sys.modules if f"backends.{kind}." in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, library, None)
    raw = read(read_collector, R93_COLLECTOR.replace("SINK", kind)).streams["raw"]

    with pytest.raises(PisteError, match=rf"pip install '\.\[{kind}\]'"):
        raw.open("raw", Path())


def test_every_setting_is_explained():
    assert [row for row in reference.page().splitlines() if row.endswith("|  |")] == []


def test_the_settings_reference_is_current(tmp_path):
    (tmp_path / "docs").mkdir()
    shell(*blocks("CONTRIBUTING.md", "sh"), tmp_path, Path(sys.executable).parent)

    fresh, kept = ((root / "docs/settings.md").read_text() for root in (tmp_path, ROOT))
    assert kept == fresh, f"Run: {reference.COMMAND}"


@pytest.mark.parametrize("read", [read_enrich, read_loader])
def test_an_empty_block_in_a_shared_file_means_the_defaults(read):
    shared = Document("piste.conf", {"collector": {"port": 1}, "enrich": {}, "loader": {}})

    assert read(shared).streams == read(Document("empty.conf", {})).streams
