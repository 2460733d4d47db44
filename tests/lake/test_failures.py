import json
from datetime import UTC, datetime

import pytest

from piste.enrich.pipeline import Enricher
from support.events import TP2, batch_body, get, post, record
from support.schemas import contexts, entity, offline_resolver, publish, uri

EVENT_ID = "0b9c1f3e-5a47-4d2b-9e61-7c8d2a4f6b10"
CART = contexts(entity(uri("cart"), {"price": "9.99"}))


def process(lake, *records):
    outcomes = list(Enricher(offline_resolver(lake.registry), []).enrich(records))
    lake.loader.load_events([line for good, line in outcomes if good])
    lake.loader.load_failures([line for good, line in outcomes if not good])


def test_a_failure_says_what_was_wrong_and_keeps_its_payload(lake):
    publish(lake.registry, uri("cart"), {"price": {"type": "number"}})
    process(lake, get(co=CART, aid="shop", eid=EVENT_ID, uid="u", duid="d"))

    columns = (
        "failure_type, schema, path, message, app_id, event_id, user_id, domain_userid,"
        " collector_tstamp, resolved_at"
    )
    assert lake.sql(f"SELECT {columns} FROM failures") == [
        (
            *("schema_violations", uri("cart"), "$.price", "string found, number expected"),
            *("shop", EVENT_ID, "u", "d", datetime(2024, 3, 10, 12, tzinfo=UTC), None),
        )
    ]
    raw = json.loads(lake.column("bad_row", "failures")[0])["data"]["payload"]["raw"]
    assert {"name": "co", "value": CART} in raw["parameters"]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (get(co=CART), ("schema_violations", None, "schema not found")),
        (get(vid="x"), ("enrichment_failures", "vid", "must be a 32-bit integer")),
        (
            post({"vid": 1}),
            ("tracker_protocol_violations", "$[0].vid", "integer found, string expected"),
        ),
        (
            record(path=TP2, body=b"{}"),
            (
                "tracker_protocol_violations",
                None,
                "not self-describing: it needs the keys schema and data",
            ),
        ),
        (record(path="/a/b"), ("adapter_failures", "vendor/version", "has no adapter")),
        (
            record(path="/a"),
            ("collector_payload_format_violation", "path", "must be /i or /vendor/version"),
        ),
    ],
    ids=range(6),
)
def test_a_record_enriched_again_is_the_same_failure(lake, payload, expected):
    for _ in range(2):
        process(lake, payload)

    assert lake.sql("SELECT failure_type, path, message FROM failures") == [expected]


@pytest.mark.parametrize("fault", [{"co": CART}, {"vid": 1}])
def test_a_trackers_retry_is_the_same_failure(lake, fault):
    for attempt in (1, 2):
        body = batch_body(*[{}] * attempt, {"eid": EVENT_ID, "stm": str(attempt)} | fault)
        process(lake, record(path=TP2, body=body, timestamp=attempt))

    assert lake.column("event_id", "failures") == [EVENT_ID]


@pytest.mark.parametrize(
    "fault", [{"co": CART}, {"vid": 1}, {"eid": "x"}, {"eid": "x", "vid": 1}, {"eid": 5}]
)
def test_identical_events_without_a_real_id_are_separate_failures(lake, fault):
    process(lake, post(fault, fault))

    assert len(lake.column("failure_id", "failures")) == 2


def test_a_failure_is_resolved_when_its_event_lands(lake):
    event = get(co=CART, url="http://a/b c", dtm="1710072000000", tr_tt="1.50", cookie="1")
    process(lake, event, get(co=CART, aid="other"))
    publish(lake.registry, uri("cart"), {"price": {"type": "string"}})
    process(lake, event)

    assert lake.sql("SELECT app_id, resolved_at IS NULL FROM failures ORDER BY 1") == [
        ("other", True),
        (None, False),
    ]


def test_a_failure_of_an_event_that_has_landed_is_not_open(lake):
    schema = publish(lake.registry, uri("cart"), {"price": {"type": "string"}})
    process(lake, get(co=CART))
    schema.unlink()
    process(lake, get(co=CART))

    assert lake.column("resolved_at IS NULL", "failures") == [False]


def test_whatever_is_on_the_bad_stream_is_kept(lake):
    odd = {"schema": "x", "data": {"failure": [], "payload": {"raw": 1}}}
    records = [b"\xff", b"[]", b"[" * 5000, json.dumps(odd).encode()]

    assert lake.loader.load_failures(records) == 4
    assert sorted(lake.column("bad_row", "failures")) == sorted(
        r.decode(errors="backslashreplace") for r in records
    )


def test_an_event_that_lacks_a_refused_parameter_is_another_event(lake):
    process(lake, get(eid=EVENT_ID, se_va="abc"))
    process(lake, get(eid=EVENT_ID))

    assert lake.column("resolved_at", "failures") == [None]


def test_an_event_is_the_same_event_once_its_schema_is_superseded(lake):
    publish(lake.registry, uri("cart"), {"price": {"type": "number"}})
    process(lake, get(co=CART))
    publish(lake.registry, uri("cart"), {}, **{"$supersededBy": "1-0-1"})
    publish(lake.registry, uri("cart", "1-0-1"), {"price": {"type": "string"}})
    process(lake, get(co=CART))

    assert lake.column("resolved_at IS NULL", "failures") == [False]
