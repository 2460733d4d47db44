from contextlib import closing
from threading import Thread

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from piste.lake.privacy.erasures import Erased, Id
from piste.lake.privacy.traces import Traces
from piste.model import jsontext
from piste.model import payload as thrift
from piste.recovery import stream_erasure
from piste.runtime.privacy import Person, erase
from piste.streams import rewriting
from support.carts import EVENT_ID
from support.events import TP2, batch_body, get, post, record
from support.lakes import lines
from support.people import ALICE
from support.traces import traces

TRACES = Traces(Erased(b"key", frozenset({Erased(b"key").digest(Id.USER, "42")})))
PIECES = ["{", "}", "[", "]", '"', ":", ",", "\\", '"uid"', '"e"', '"data"', "&uid=", "142", "\xff"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@settings(max_examples=150)
@given(TEXT)
def test_whatever_lacks_the_id_is_left_as_it_is(text):
    raw = text.encode("latin-1")
    row = {"schema": "s", "data": {"failure": {}, "payload": text}}
    request = record(path=TP2, body=raw, querystring=text, headers=[f"Cookie: {text}"])
    for one in (raw, jsontext.encode(row), request):
        assert TRACES.any_record(one) is one


@settings(max_examples=50)
@given(st.lists(st.sampled_from(["42", "142", "42 ", "4", ""]), min_size=1, max_size=6))
def test_a_batch_keeps_the_others_in_order(users):
    kept = TRACES.any_record(post(*({"uid": user} for user in users)))
    events = jsontext.decode(thrift.decode(kept).body)["data"] if kept else []
    assert [event["uid"] for event in events] == [user for user in users if user != "42"]


@pytest.mark.parametrize(
    "sent",
    [
        post({"uid": ALICE}, {"uid": "bob"}),
        record(querystring=f"e=pv&eid={EVENT_ID}", referer_uri=f"https://a.example/?by={ALICE}"),
        record(path=TP2, body=batch_body({"uid": ALICE}, {"eid": EVENT_ID})[:-1]),
    ],
    ids=["no event id", "page from the referer", "broken batch"],
)
def test_a_shared_request_that_a_crash_repeats_lands_once(shop, monkeypatch, sent):
    monkeypatch.setattr(stream_erasure, "_STOPPED_SECONDS", 0)
    shop.send(sent)
    with closing(shop.options.open_stream("raw")) as raw:
        raw.append([sent])
        assert "not yet loaded: 1." in erase(Person(ALICE), shop.data).out_of_reach[0]
        shop.send(*(batch := raw.read("enrich", 0, 1 << 20)).records)
        raw.commit(batch)

    assert shop.sql("SELECT count(*) + (SELECT count(*) FROM failures) FROM events") == [(1,)]
    erase(Person(ALICE), shop.data)
    assert traces(shop.data, ALICE) == set()


@pytest.mark.parametrize("has_moved_on", [False, True])
def test_a_batch_that_enrich_holds_is_waited_for(shop, monkeypatch, has_moved_on):
    shop.send(get())
    raw, enriched = map(shop.options.open_stream, ("raw", "enriched"))
    with closing(raw), closing(enriched):
        raw.append([get()])
        earlier = raw.read("enrich", 0, 1 << 20)
        raw.append([get(uid=ALICE)])
        batch = raw.read("enrich", 0, 1 << 20)
        rewrite = rewriting.rewrite

        def rewrite_beside_enrich(*arguments, **options):
            raw.commit(earlier)
            return rewrite(*arguments, **options)

        if has_moved_on:  # It takes up her batch after the erasure has begun.
            monkeypatch.setattr(rewriting, "rewrite", rewrite_beside_enrich)
        else:
            raw.commit(earlier)

        def finish_batch():
            enriched.append(lines(1, user_id=ALICE))
            raw.commit(batch)

        enrich = Thread(target=finish_batch)

        class Clock:
            monotonic = staticmethod(rewriting.time.monotonic)

            def sleep(self, _):  # Enrich moves only once the erasure is waiting for it.
                enrich.start()
                enrich.join()

        monkeypatch.setattr(rewriting, "time", Clock())
        monkeypatch.setattr(stream_erasure, "_STOPPED_SECONDS", 60)
        assert erase(Person(ALICE), shop.data).records == {"raw": 1, "enriched": 1}
        assert traces(shop.data, ALICE) == set()
