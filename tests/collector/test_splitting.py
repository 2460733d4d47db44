import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from piste.collector import recording, splitting
from piste.model import payload as thrift
from piste.runtime.options import Options, UpSettings
from piste.runtime.stages.collector import set_up
from piste.serving.sockets import listen
from support.collector import Client, running
from support.events import TP2, batch_body

LIMIT = 2000
UNSPLITTABLE = [
    ("GET /i?a=" + "x" * LIMIT, None, "GET requests cannot be split"),
    (f"POST {TP2}", b"\0\xff" * LIMIT, "not json"),
    (f"POST {TP2}", b"[" * 100_000, "not json"),
    (f"POST {TP2}", b'"%b"' % (b"x" * LIMIT), "not self-describing"),
    (f"POST {TP2}", b"[%b1]" % (b"1," * 100_000), "over 100000 events"),
    (f"POST {TP2}", b'{"schema": "s", "data": "%b"}' % (b"x" * LIMIT), "data array"),
    (f"POST {TP2}?" + "x" * LIMIT, batch_body({}), "still too big"),
    (f"POST {TP2}", batch_body({"page": "é" * LIMIT}), "still too large"),
]


def events_of(payloads):
    return [event for payload in payloads for event in json.loads(payload.body)["data"]]


def test_a_large_batch_is_split_in_order_and_only_a_huge_event_fails():
    pages = [str(number) * 100 for number in range(30)]
    body = batch_body(*({"page": page} for page in [*pages[:9], "x" * LIMIT, *pages[9:]]))
    with running(maxBytes=LIMIT) as collector:
        assert collector.send(f"POST {TP2}?aid=a", content=body).status == 200

    (row,) = collector.bad_rows
    assert [event["page"] for event in events_of(collector.payloads)] == pages
    assert max(map(len, collector.raw.records)) < LIMIT
    assert len({(p.network_user_id, p.querystring, p.timestamp) for p in collector.payloads}) == 1
    assert row["data"]["failure"]["actualSizeBytes"] > LIMIT
    assert "xxx" in row["data"]["payload"]


def test_batches_are_split_for_a_stream_that_takes_less_than_the_settings_say(tmp_path):
    listener = listen("127.0.0.1", 0, "port")
    collector = Client(listener.getsockname()[1], None)
    collector.raw.largest_record = lambda: LIMIT
    streams = {"raw": lambda: collector.raw, "bad": lambda: collector.bad}
    values = UpSettings(collector={"maxBytes": 100 * LIMIT, "preTerminationPeriod": 0})
    with ThreadPoolExecutor() as pool:
        pool.submit(set_up(Options(tmp_path, values, brokers=streams), listener), collector.stop)
        try:
            collector.send(f"POST {TP2}", content=batch_body(*[{}] * 100))
        finally:
            collector.stop.set()

    assert len(events_of(collector.payloads)) == 100
    assert max(map(len, collector.raw.records)) < LIMIT


def test_half_an_emoji_does_not_stop_a_split():
    with running(maxBytes=LIMIT) as collector:
        collector.send(f"POST {TP2}", content=batch_body(*[{"page": "a\ud83d"}] * 100))

    assert [event["page"] for event in events_of(collector.payloads)] == ["a?"] * 100


def test_a_webhooks_batch_is_split_with_its_numbers_as_sent_into_distinct_records():
    with running(maxBytes=LIMIT) as collector:
        collector.send("POST /com.sendgrid/v3", content=b"[%b]" % b", ".join([b"1.10"] * 2000))

    bodies = [payload.body.strip(b"[]") for payload in collector.payloads]
    assert b",".join(bodies) == b",".join([b"1.10"] * 2000)
    assert len(set(collector.raw.records)) == len(bodies) > len(set(bodies))


@pytest.mark.parametrize(("line", "body", "reason"), UNSPLITTABLE, ids=range(len(UNSPLITTABLE)))
def test_what_cannot_be_split_becomes_a_bad_row(line, body, reason):
    with running(maxBytes=LIMIT) as collector:
        assert collector.send(line, content=body).status == 200
        collector.bad.broken = True
        assert collector.send(line, content=body).status == 503

    (row,) = collector.bad_rows
    assert reason in row["data"]["failure"]["expectation"]
    assert len(collector.bad.records[0]) < LIMIT
    assert collector.payloads == []


def test_the_bad_rows_fit_their_schema(shared):
    with running(maxBytes=LIMIT, networking={"dropPayloadSize": 300_000}) as collector:
        for line, body, _ in UNSPLITTABLE:
            collector.send(line, content=body)
        assert collector.send(f"POST {TP2}", content=b"x" * 300_001).status == 422

    assert len(collector.bad_rows) == len(UNSPLITTABLE) + 1
    for row in collector.bad_rows:
        file = shared / "data/iglu-central/schemas" / row["schema"].removeprefix("iglu:")
        schema = json.loads(file.read_bytes())
        del schema["$schema"]
        jsonschema_rs.Draft4Validator(schema, validate_formats=True).validate(row["data"])


def test_long_headers_cannot_multiply_a_request():
    with running(maxBytes=30_400) as collector:
        body = b"[%b]" % b",".join([b"1"] * 100_000)
        assert collector.send("POST /a/b", "A: " + "x" * 30_000, content=body).status == 200

    assert "too many parts" in collector.bad_rows[0]["data"]["failure"]["expectation"]
    assert collector.payloads == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(max_size=200), max_size=40), st.integers(1000, 3000), st.booleans())
def test_each_event_ends_in_one_place(events, limit, marked):
    body = json.dumps({"data": events, "schema": "s", "more": 1}, indent=2)
    payload = thrift.Payload(
        body=body.encode("utf-8-sig" if marked else "utf-8"), headers=["a"], schema=thrift.SCHEMA
    )

    good, bad = splitting.split(payload, len(recording.encode(payload)), limit)

    kept, rest = events_of(map(thrift.decode, good)), iter(events)
    assert all(event in rest for event in kept)
    assert len(kept) + len(bad) == len(events)
    assert all(len(record) < limit for record in good + bad)
    assert all(json.loads(thrift.decode(record).body)["more"] == 1 for record in good)
