import base64
import json
from urllib.parse import urlencode
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piste.enrich.pipeline import Enricher
from piste.enrich.query import parse_query
from piste.enrich.urls import split_url
from piste.iglu.checker import Checker
from piste.model.event import FIELDS
from support.events import TP2, batch_body, failure_type, get, outcomes, post, record
from support.schemas import contexts, entity, offline_resolver, publish, unstruct, uri

PARAMETERS = sorted({name for spec in FIELDS.values() for name in spec.parameters.split()})


@pytest.mark.parametrize(
    ("parameters", "fields"),
    [
        ({"tid": "+007", "vid": "NULL"}, {"txn_id": "7", "domain_sessionidx": ""}),
        (
            {"tr_tt": "8e3", "tr_tx": "19.90", "tr_sh": "-0.00"},
            {"tr_total": "8000", "tr_tax": "19.90", "tr_shipping": "0.00"},
        ),
        ({"ev_va": "0.00000012", "ti_pr": ".5"}, {"se_value": "1.2E-7", "ti_price": "0.5"}),
        ({"res": "390.5x844", "vp": "1x02"}, {"dvce_screenwidth": "390", "br_viewheight": "2"}),
        ({"dtm": "-1"}, {"dvce_created_tstamp": "1969-12-31 23:59:59.999"}),
        ({"dtm": "1000", "stm": "61000"}, {"derived_tstamp": "2024-03-10 11:59:00.000"}),
        ({"tnuid": "first", "nuid": "second"}, {"network_userid": "first"}),
        ({"page": "a\tb\r\n\x7f\xa0"}, {"page_title": "a    b\xa0"}),
        ({"aid": "😀" * 127}, {"app_id": "😀" * 127}),
        ({"e": "ue"}, {"event": "unstruct", "event_name": ""}),
        ({"url": "http://a.com/?_sp=."}, {"refr_domain_userid": ""}),
        ({"url": "http://[zz/|"}, {"page_url": "http://[zz/%7C", "page_urlhost": ""}),
    ],
)
def test_parameters_become_fields(enrich, parameters, fields):
    (event,), _ = enrich(get(**parameters))

    assert {name: event[name] for name in fields} == fields


@pytest.mark.parametrize(
    ("name", "value", "field"),
    [
        *((name, value, name) for name, value in [
            ("vid", "1.0"), ("vid", "2147483648"), ("vid", "1_0"), ("tid", ""), ("se_va", "NaN"),
            ("se_va", "1,5"), ("se_va", "1e999999999"), ("cookie", "true"), ("p", "fridge"),
            ("res", "1x"), ("sid", "1"), ("dtm", "1e3"), ("cx", "!"), ("co", "[" * 99),
        ]),
        ("aid", "😀" * 128, "app_id"),
        ("cv", "", "v_collector"),
    ],
)  # fmt: skip
def test_a_bad_parameter_fails_the_event_by_name(enrich, name, value, field):
    good, (bad,) = enrich(get(**{name: value}))

    assert (good, failure_type(bad)) == ([], "enrichment_failures")
    assert [problem["message"]["field"] for problem in bad["data"]["failure"]["messages"]] == [
        field
    ]
    assert {"name": name, "value": value} in bad["data"]["payload"]["raw"]["parameters"]


@pytest.mark.parametrize(
    ("url", "legal", "parts"),
    [
        ("https://u:p@H.com:0080/é?q[]=1#f", None, ("https", "H.com", "80", "/é", "q[]=1", "f")),
        (
            "https://my_host.com/a b",
            "https://my_host.com/a%20b",
            ("https", "my_host.com", "443", "/a%20b", "", ""),
        ),
        ("http://[::1]:8/", None, ("http", "[::1]", "8", "/", "", "")),
        ("http://h.com:99999999999/a", None, ("http", "", "80", "/a", "", "")),
        ("mailto:a@b.com?subject=x", None, ("mailto", "", "80", "", "", "")),
        ("www.h.com/a?b=c", None, ("", "", "80", "www.h.com/a", "b=c", "")),
        ("http://h.com/100%", "http://h.com/100%25", ("http", "h.com", "80", "/100%25", "", "")),
        (
            "http://h.com/#/a?b=c#f",
            "http://h.com/#%2Fa%3Fb%3Dc%23f",
            ("http", "h.com", "80", "/", "", "%2Fa%3Fb%3Dc%23f"),
        ),
        ("127.0.0.1:3000/a", "127.0.0.1%3A3000/a", ("", "", "80", "127.0.0.1%3A3000/a", "", "")),
        ("http://a|b/", None, ("", "", "", "", "", "")),
    ],
)
def test_urls(url, legal, parts):
    assert split_url(url) == (legal or url, parts)


@given(st.text("ah:/?#@[]%2F |é&=.", max_size=16).map("http://".__add__) | st.text(max_size=16))
def test_splitting_a_url_twice_changes_nothing(url):
    legal, parts = split_url(url)

    assert split_url(legal) == (legal, parts)


@given(st.dictionaries(st.text(min_size=1), st.text()))
def test_an_encoded_query_parses_back(pairs):
    assert parse_query(urlencode(pairs)) == pairs


def test_a_sloppy_query_keeps_its_values():
    assert parse_query('a=1&a=50%&b={"x"}|#y=z;c&c&=d&e=%E9') == {
        "a": "50%",
        "b": '{"x"}|#y=z;c',
        "c": None,
        "e": "\ufffd",
    }


@pytest.mark.parametrize(
    ("headers", "address"),
    [
        (
            ["x-forwarded-for: unknown", "X-Forwarded-For: 198.51.100.1:99, 10.0.0.1"],
            "198.51.100.1",
        ),
        (['Forwarded: proto=https;for="[2001:DB8::1]:99"'], "2001:DB8::1"),
        (["Forwarded: for=198.51.100.2", "X-Forwarded-For: 2001:db8::2"], "2001:db8::2"),
        (["Not-X-Forwarded-For: 198.51.100.3"], "192.0.2.1"),
    ],
)
def test_the_address_comes_from_forwarding_headers(enrich, headers, address):
    (event,), _ = enrich(record(querystring="e=pv", headers=headers))

    assert event["user_ipaddress"] == address


def test_one_bad_event_in_a_post_fails_alone(enrich):
    events = [
        {"page": "cut \ud83d"},
        {"vid": 3},
        {"new": "key"},
        {"vid": "x"},
        {"co": "{}"},
        {"page": "last"},
    ]
    good, bad = enrich(post(*events))

    assert [event["page_title"] for event in good] == ["cut ?", "last"]
    assert [*map(failure_type, bad)] == [
        *["tracker_protocol_violations"] * 2,
        "enrichment_failures",
        "schema_violations",
    ]
    assert json.loads(bad[0]["data"]["payload"]["body"]) == json.loads(batch_body({"vid": 3}))


def test_an_event_without_an_id_gets_the_same_one_when_read_again(enrich):
    first, second = (enrich(post({}, {}))[0] for _ in range(2))
    ids = [event["event_id"] for event in first]

    assert ids == [event["event_id"] for event in second]
    assert len(set(ids)) == 2
    assert UUID(ids[0]).version == 4


@pytest.mark.parametrize(
    "encode",
    [base64.b64encode, base64.encodebytes, lambda data: base64.b64encode(data).replace(b"+", b" ")],
)
def test_base64_as_clients_write_it(enrich, tmp_path, encode):
    publish(tmp_path, uri("note"))
    text = unstruct(uri("note"), "???>>>~~~" * 9 + "x")
    (event,), _ = enrich(get(e="ue", ue_px=encode(text.encode())))

    assert json.loads(event["unstruct_event"]) == json.loads(text)


def test_a_superseded_schema_is_validated_and_labelled_as_its_successor(enrich, tmp_path):
    publish(tmp_path, uri("cart"), {"n": {"type": "string"}}, **{"$supersededBy": "1-0-1"})
    publish(tmp_path, uri("cart", "1-0-1"), {"n": {"type": "integer"}})
    (event,), _ = enrich(get(co=contexts(*[entity(uri("cart"), {"n": 1})] * 2)))

    assert json.loads(event["contexts"])["data"] == [entity(uri("cart", "1-0-1"), {"n": 1})] * 2
    assert [note["data"] for note in json.loads(event["derived_contexts"])["data"]] == [
        {"originalSchema": uri("cart"), "validatedWith": "1-0-1"}
    ]


def test_bad_rows_are_valid_by_their_own_schemas(enrich, shared, tmp_path):
    publish(tmp_path, uri("cart"), {"n": {"type": "string"}})
    publish(tmp_path, uri("broken"), type=12345)
    _, bad = enrich(
        b"junk",
        record(path="/a/b/c"),
        record(path="/com.example/v9"),
        record(path=TP2, body=b"{"),
        record(path=TP2, body=b"{}"),
        record(path=TP2, body=batch_body()),
        record(path=TP2, body=contexts().encode()),
        post({"vid": 3}),
        get(vid="x", tid="1", cookie="1", tr_tt="1.50"),
        *(get(co=contexts(entity(uri(name), {"n": 1}))) for name in ("cart", "broken", "absent")),
    )
    checker = Checker(offline_resolver(shared / "data/iglu-central"))

    assert [checker.check(row["schema"], row["data"]) for row in bad] == [
        row["schema"] for row in bad
    ]
    assert len(bad) == 12


VALUES = st.text(max_size=8) | st.sampled_from(
    ["1", "1e5", "1x1", "pv", "ue", "{}", "http://a/?_sp=a.1", contexts()]
)


@given(
    st.dictionaries(st.sampled_from([*PARAMETERS, "u"]), VALUES),
    st.sampled_from(["/i", "/r/tp2", TP2]),
)
def test_any_parameters_give_one_event_or_one_explained_failure(
    default_enrichments, parameters, path
):
    enricher = Enricher(offline_resolver(), default_enrichments)
    good, bad = outcomes(
        enricher, record(path=path, querystring=urlencode({"e": "pv"} | parameters))
    )

    assert len(good) + len(bad) == 1
    assert "generic_error" not in map(failure_type, bad)


def test_a_semicolon_separates_a_pages_query_and_one_without_ampersands(enrich):
    (event,), _ = enrich(record(querystring="e=pv;url=http://a/%3Fx=1%26y=2%3Butm_source=s"))

    assert event["mkt_source"] == "s"


def test_an_event_that_breaks_the_validator_or_enrich_itself_fails_alone(enrich, monkeypatch):
    monkeypatch.setattr("piste.enrich.pipeline.split_url", lambda _: 1 / 0)
    too_deep = json.loads("[" * 300 + "]" * 300)
    body = "\ufeff".encode() + batch_body({}, {"uid": too_deep}, {"url": "x"}, {})
    good, bad = enrich(record(path=TP2, body=body))

    assert len(good) == 2
    assert [*map(failure_type, bad)] == ["tracker_protocol_violations", "enrichment_failures"]


def test_a_flood_of_faults_gives_a_short_report(enrich, tmp_path):
    publish(tmp_path, uri("names"), items={"type": "string"})
    _, (values, entities, events) = enrich(
        get(co=contexts(entity(uri("names"), [1] * 50_000))),
        get(co=contexts(*[entity(uri("absent"), 1)] * 500)),
        post(*[{}] * 20_001),
    )

    assert len(values["data"]["failure"]["messages"][0]["error"]["dataReports"]) == 1
    assert len(entities["data"]["failure"]["messages"]) == 20
    assert "at most 20000" in events["data"]["failure"]["messages"][0]["expectation"]
