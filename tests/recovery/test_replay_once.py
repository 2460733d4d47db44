"""Every event ends in one place, once, whatever is replayed and whenever it is cut off."""

import shutil
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

import pytest

from piste.errors import PisteError
from piste.lake import failures
from piste.model import clock
from piste.recovery.landing import Landing
from piste.recovery.settlement import Settlement
from piste.runtime import recovery
from piste.runtime.recovery import Choice, Overrides
from support.carts import EVENT_ID, cart, to_number, to_zero
from support.enrichments import configure
from support.events import TP2, batch_body, get, post, record
from support.people import mask
from support.schemas import uri
from support.traces import holds


class PowerCutError(Exception):
    pass


@contextmanager
def cut_off_after_landing(monkeypatch):
    def commit(*_):
        raise PowerCutError

    with monkeypatch.context() as patch:
        patch.setattr(Settlement, "commit", commit)
        with pytest.raises(PowerCutError):
            yield


def set_to(**values):
    return lambda event: event.parameters.update(values)


def mend(event):
    event.body += "}"


def test_a_replay_gives_the_event_that_the_pipeline_would_have(shop, tmp_path):
    sent = {"co": cart(sku="a&b=c;d+e%41 é" * 60), "url": "http://a/?utm_source=x", "page": "a;b"}
    request = record(
        path=TP2,
        body=batch_body(sent | {"dtm": "1710071000000", "stm": "1710071005000", "uid": "u"}),
        timestamp=1_710_072_000_123,
        user_agent="Mozilla/5.0 Firefox/120.0",
        network_user_id="not a uuid",
        headers=["X-Forwarded-For: 198.51.100.7"],
    )
    shop.send(request)
    shop.price_is("string")
    shop.replay()
    live = type(shop)(tmp_path / "other")
    live.price_is("string")
    live.send(request)

    replayed = shop.sql("SELECT * EXCLUDE (etl_tstamp, load_tstamp, replayed_from) FROM events")
    assert replayed == live.sql("SELECT * EXCLUDE (etl_tstamp, load_tstamp) FROM events")
    assert shop.counts() == (1, 0)


@pytest.mark.parametrize(
    ("sent", "first", "second"),
    [
        (get(co=cart(), eid=EVENT_ID), to_number, to_zero),
        (get(co=cart()), to_number, to_zero),
        (get(vid="x"), set_to(vid=1), set_to(vid=2)),
        (get(eid="x"), set_to(eid=None), set_to(eid=str(uuid4()))),
        (post({"vid": 1}), set_to(), set_to(vid=2)),
    ],
    ids=range(5),
)
def test_another_fix_after_a_crash_lands_nothing(shop, monkeypatch, sent, first, second):
    shop.send(sent)
    with cut_off_after_landing(monkeypatch):
        shop.replay(fix=first)
    assert shop.counts() == (1, 1)
    shutil.rmtree(shop.lake.indexes)

    assert shop.replay(fix=second).landed == 0
    assert shop.counts() == (1, 0)


def test_any_replay_closes_what_a_crash_left_open(shop, monkeypatch):
    shop.send(get(co=cart()))
    with cut_off_after_landing(monkeypatch):
        shop.replay(fix=to_number)
    shop.replay(Choice(app="another"))

    assert shop.counts() == (1, 0)


@pytest.mark.parametrize("price", ["number", "string"])
def test_a_trackers_retry_after_the_fix_changes_nothing(shop, price):
    shop.send(get(co=cart(), eid=EVENT_ID, stm="1"))
    shop.replay(fix=to_number)
    shop.price_is(price)
    shop.send(get(co=cart(), eid=EVENT_ID, stm="2"))

    assert shop.counts() == (1, 0)


def rewrite_pages(shop):
    script = b"function process(event) { event.setPage_title(event.getPage_title() + '!') }"
    configure(shop.enrichments, "javascript_script_config", script=b64encode(script).decode())


@pytest.mark.parametrize("retry_first", [False, True])
@pytest.mark.parametrize("rewrite", [rewrite_pages, lambda shop: mask(shop.enrichments)])
def test_a_retry_that_an_enrichment_rewrites_is_the_fixed_event(shop, rewrite, retry_first):
    def send():
        shop.send(get(co=cart(), eid=EVENT_ID, page="Cart", uid="ada"))

    def retry():
        shop.price_is("string")
        send()
        shop.price_is("number")

    send()
    rewrite(shop)
    shop.start()
    steps = [lambda: shop.replay(fix=to_number), retry]
    for step in reversed(steps) if retry_first else steps:
        step()

    assert shop.counts() == (1, 0)


def test_an_event_that_is_dropped_costs_the_others_no_second_try(shop):
    script = b"""let n = 0; function process(event) {
        if (event.app_id == 'drop') event.drop(); else event.setSe_label(String(++n)) }"""
    shop.send(*(get(co=cart(), aid=app) for app in ("a", "drop", "b")))
    configure(shop.enrichments, "javascript_script_config", script=b64encode(script).decode())
    shop.price_is("string")
    shop.start()

    assert shop.replay().dropped == 1
    assert shop.sql("SELECT se_label FROM events ORDER BY 1") == [("1",), ("2",)]


def test_a_fix_that_leaves_broken_text_spoils_no_other(shop):
    shop.send(get(co=cart(), aid="broken"), get(co=cart()))

    def fix(event):
        to_number(event)
        event.parameters["page"] = "\ud83d" * (event.parameters.get("aid") == "broken")

    assert (shop.replay(fix=fix).skipped.total(), shop.counts()) == (1, (1, 1))


@pytest.mark.parametrize("script", [False, True])
def test_credentials_are_stored_only_for_a_script_to_check(shop, script):
    if script:
        rewrite_pages(shop)
    headers = ["authorization: Basic c2VjcmV0", "Proxy-Authorization: c2VjcmV0" + "0" * 9000]
    requests = [
        {"querystring": "e=pv&vid=x"},
        {"path": "/no/adapter"},
        {"path": "/a/b/c"},
        {"path": TP2, "body": batch_body({"unknown": "1"})},
    ]
    rows = shop.bad_rows(*(record(headers=headers, **request) for request in requests))

    assert [holds(row, "c2VjcmV0") for row in rows] == [script] * 4


@pytest.mark.parametrize("fault", [{"co": cart()}, {"vid": "x"}])
def test_a_failure_that_comes_back_months_later_lands_nothing(shop, monkeypatch, fault):
    shop.send(get(eid=EVENT_ID, **fault))
    shop.replay(fix=set_to(co=None, vid=1))
    later = clock.now() + timedelta(days=90) // timedelta(milliseconds=1)
    monkeypatch.setattr(clock, "now", lambda: later)
    shop.send(get(), get(se_va="x"))  # The window moves only while something loads.
    shutil.rmtree(shop.lake.indexes)
    shop.send(get(eid=EVENT_ID, **fault))
    assert shop.counts() == (2, 2)

    shop.replay(fix=set_to(co=None, vid=2))
    assert shop.counts() == (2, 1)


def test_an_event_that_its_app_has_sent_again_corrected_is_not_doubled(shop):
    shop.send(get(co=cart(), eid=EVENT_ID), get(co=cart(9.99), eid=EVENT_ID))
    report = shop.replay(fix=to_number)

    assert (report.passed, report.landed, shop.counts()) == (1, 0, (1, 0))
    shop.send(get(co=cart()))
    assert shop.replay(fix=to_number).landed == 1


def test_events_that_share_an_id_or_have_none_all_land(shop):
    same_id = [{"co": cart(price), "eid": EVENT_ID} for price in ("1", "2")]
    shop.send(post(*same_id, {"co": cart("3")}, {"co": cart("3")}, {"vid": 1}, {"vid": 1}))
    shop.replay(fix=to_zero)

    assert shop.counts() == (6, 0)


@pytest.mark.parametrize("sent", [get(vid="x", eid=EVENT_ID), post({"vid": 1, "eid": EVENT_ID})])
def test_a_fix_cannot_change_the_id(shop, sent):
    shop.send(sent)
    shop.replay(fix=set_to(vid=1, eid=str(uuid4())))

    assert shop.sql("SELECT event_id FROM events") == [(EVENT_ID,)]


@pytest.mark.parametrize("sent", [get(co=cart(), vid="x"), post({"co": cart(), "vid": [1]})])
def test_a_failure_that_fails_again_stays_one_with_its_newest_cause(shop, sent):
    shop.send(sent)
    before = shop.open("failure_id, event_key")
    for _ in range(2):
        assert shop.replay(fix=set_to(vid=1)).failed.total() == 1

    assert shop.open("failure_type, path") == [("schema_violations", "$.price")]
    assert (shop.open("failure_id, event_key"), shop.counts()) == (before, (0, 1))
    assert shop.replay(fix=to_number).landed == 0  # The first fix was not kept.


def test_a_replay_that_changes_nothing_writes_nothing(shop):
    shop.send(get(co=cart()))
    stamp = shop.lake.table("failures").stamp
    shop.replay()

    assert shop.lake.table("failures").stamp == stamp


@pytest.mark.parametrize("crash", [False, True])
def test_a_request_splits_into_its_events(shop, monkeypatch, crash):
    body = batch_body({"eid": EVENT_ID}, {}, {"co": cart()}, {"co": cart()}, {"vid": 1})
    shop.send(record(path=TP2, body=body[:-1]))
    if crash:
        with cut_off_after_landing(monkeypatch):
            shop.replay(fix=mend)
    shop.replay(fix=lambda event: mend(event) or event.parameters.update(aid="other"))
    assert shop.counts() == (2, 3)

    shop.replay(fix=to_number)
    assert shop.counts() == (5, 0)


def test_a_request_that_half_landed_stays_open_until_it_is_mended(shop, monkeypatch):
    shop.send(record(path=TP2, body=batch_body({}, {"co": cart()})[:-1]))
    with cut_off_after_landing(monkeypatch):
        shop.replay(fix=mend)
    shop.replay()
    assert shop.open("failure_type") == [("tracker_protocol_violations",)]

    shop.replay(fix=mend)
    assert (shop.counts(), shop.open()) == ((1, 1), [("$.price",)])


def test_a_replay_on_another_machine_is_noticed(shop, monkeypatch, tmp_path):
    shop.send(get(vid="x"))
    land = Landing.land

    def land_second(self, passed):
        monkeypatch.setattr(Landing, "land", land)
        flags = Overrides(enrichments=shop.enrichments, offline=True)
        recovery.replay(tmp_path / "far", fix=set_to(vid=1), lake=shop.lake.url, overrides=flags)
        return land(self, passed)

    monkeypatch.setattr(Landing, "land", land_second)
    with pytest.raises(PisteError, match="Another replay"):
        shop.replay(fix=set_to(vid=2))
    assert shop.counts() == (1, 0)


def test_many_batches_and_files(shop, monkeypatch):
    monkeypatch.setattr("piste.recovery.replay._BATCH_BYTES", 1)
    monkeypatch.setattr("piste.recovery.settlement._MOST_VERDICTS", 150)
    monkeypatch.setattr("piste.lake.rewrite._WIDE_ROWS", 64)
    for app in "ab":
        shop.send(post(*({"co": cart(str(n) if n % 10 else None), "aid": app} for n in range(200))))
    report = shop.replay(fix=to_number)

    assert (report.fix_errors, shop.counts()) == (40, (360, 40))
    assert shop.sql("SELECT event_id FROM events ORDER BY 1") == shop.sql(
        "SELECT event_id FROM failures WHERE resolved_at IS NOT NULL ORDER BY 1"
    )


def test_a_webhooks_failures_are_replayed_and_its_other_events_are_not(shop):
    hook = {"path": "/com.snowplowanalytics.iglu/v1", "content_type": "application/json"}
    shop.send(
        record(querystring=f"schema={uri('cart')}", body=b'[{"price": 1}, {"price": "2"}]', **hook),
        record(querystring="schema=cart", body=b'[{"price": 3}, {"price": 3}]', **hook),
    )

    def fix(event):
        to_number(event)
        if event.path:
            event.parameters["schema"] = uri("cart")

    assert [shop.replay(fix=fix).landed for _ in range(2)] == [3, 0]
    prices = shop.sql("SELECT unstruct_event_com_acme_cart_1.price FROM events ORDER BY 1")
    assert (prices, shop.counts()) == ([(1,), (2,), (3,), (3,)], (4, 0))


def test_a_table_from_before_the_outage_column(shop, monkeypatch):
    def without(schema):
        return schema.remove(schema.get_field_index("outage"))

    with monkeypatch.context() as patch:
        layout = replace(failures.LAYOUT, schema=without(failures.LAYOUT.schema))
        patch.setattr(failures, "LAYOUT", layout)
        patch.setattr(failures, "_DESCRIBED", without(failures._DESCRIBED))
        shop.send(get(co=cart()), get(co=cart(), vid="x"), get(vid="x", se_va="x"))
    assert "outage" not in shop.lake.table("failures").schema.names

    assert recovery.replay_ended_outages(shop.options).chosen == 0
    shop.replay(fix=lambda event: to_number(event) or event.parameters.update(vid=1))
    assert (shop.counts(), shop.open()) == ((2, 1), [("se_va",)])


def test_a_broken_request_that_is_sent_again_is_one_failure(shop):
    def sent(at):
        events = [{"eid": EVENT_ID, "stm": str(at)}, {"stm": str(at)}]
        return record(path=TP2, body=batch_body(*events)[:-1], timestamp=at)

    def mend(app):
        return lambda event: setattr(event, "body", event.body.replace("web", app) + "}")

    shop.send(sent(1_000))
    assert shop.replay(fix=mend("mob")).landed == 2
    shop.send(sent(2_000))
    assert shop.replay(fix=mend("srv")).chosen == 0
    assert shop.counts() == (2, 0)
