import json
from base64 import urlsafe_b64encode
from contextlib import closing
from urllib.parse import quote, quote_plus

import pytest

import piste
from piste import adobe
from piste.errors import PisteError
from piste.lake import vacuum
from piste.lake.privacy import erasures
from piste.lake.privacy.erasures import Erased, Id
from piste.lake.privacy.mentions import Mentions
from piste.recovery import stream_erasure
from piste.runtime.privacy import Person, erase, finish_erasures
from support import adobe as feeds
from support.carts import EVENT_ID, cart, to_number
from support.events import get, post, record
from support.people import ALICE, ALICES_BROWSER, mask, pseudonym
from support.pipeline import Pipeline, wait_until
from support.traces import traces

BLANK = "00000+0000@0000000.000"
NOBODY = "00000000-0000-0000-0000-000000000000"
IDS = (ALICE, ALICES_BROWSER, "auth0|5f7c8ec7c33c6c00", "109876543210987654321", "42", "checkout")
ERASED = Erased(b"key", frozenset(Erased(b"key").digest(Id.USER, value) for value in IDS))


@pytest.mark.parametrize("ids", [IDS, ()])
@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"Write to {ALICE}.", f"Write to {BLANK}."),
        (f"mailto:{ALICE}", f"mailto:{BLANK}"),
        (f"id=%22{quote(ALICE)}%22", f"id=%22{quote(BLANK)}%22"),
        (f"_sp_id.1a2b={ALICES_BROWSER}.17.1", f"_sp_id.1a2b={NOBODY}.17.1"),
        (f"device%3A{ALICES_BROWSER}", f"device%3A{NOBODY}"),
        ("?sub=auth0%7C5f7c8ec7c33c6c00", "?sub=00000%7C0000000000000000"),
        ('{"sub":109876543210987654321}', '{"sub":111111111111111111111}'),
        (json.dumps(f"Yours,\n{ALICE}"), json.dumps(f"Yours,\n{BLANK}")),
        (quote(f"Yours,\n{ALICE}"), quote(f"Yours,\n{BLANK}")),
        (quote(f"mailto:{ALICE}"), quote(f"mailto:{BLANK}")),
        (quote_plus(f"Hello {ALICE}"), quote_plus(f"Hello {BLANK}")),
        ("?next=" + quote(f"/?by={quote(ALICE)}"), "?next=" + quote(f"/?by={quote(BLANK)}")),
        (r'"\u003calice\u002Bskis@example.org\u003e"', f'"<{BLANK}>"'),
        (r'"alice \u003c3" %' + "25" * 5000, None),
        (f"m{ALICE} {ALICE}.uk {ALICES_BROWSER}0", None),
        ("/checkout?items=42", None),
    ],
    ids=lambda value: value and value[:40],
)
def test_only_whole_and_distinctive_ids_are_blanked(text, left, ids):
    assert Mentions(ERASED, ids, are_all=bool(ids)).text(text) == (left or text)


@pytest.mark.parametrize(
    ("value", "blank"),
    [
        ("q7Zk/3mP+x9Lw2Tb==", "0000/000+0000000=="),
        ("sean.o'neil@example.org", "0000.0'0000@0000000.000"),
        ("urn:user:1234", "000:0000:0000"),
    ],
)
def test_an_id_with_punctuation_is_blanked(value, blank):
    erased = Erased(b"key", frozenset([Erased(b"key").digest(Id.USER, value)]))
    mentions, longer = Mentions(erased, [value]), f"a{value} {value}5 {value}.uk"

    assert mentions.text(f"Seen by:{value}.") == f"Seen by:{blank}."
    assert mentions.text(quote(f"/?by={value}", safe="")) == quote(f"/?by={blank}", safe="")
    assert mentions.text(longer) == longer
    assert Mentions(erased, (), are_all=False).text(value) == blank
    assert Mentions(erased, [value], are_all=False).text(f"/?by={value}") == f"/?by={blank}"


def bobs(price, sku=ALICE):
    cx = urlsafe_b64encode(cart(price, sku=sku, undeclared=sku).encode()).decode()
    return {"uid": "bob", "cx": cx, "url": f"https://shop.example/?friend={quote(sku)}"}


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_others_events_stay_without_the_id(shop, monkeypatch, is_cut_off):
    shop.send(get(uid=ALICE), get(), get(**bobs(1, "ski")), get(**bobs(2)), post(bobs("3")))
    with closing(shop.options.open_stream("raw")) as stream:
        stream.append([get(**bobs(4)), post(bobs(5))])
        stream.commit(stream.read("enrich", 0, 1 << 20))
    keys = shop.sql("SELECT event_key FROM events WHERE user_id = 'bob' ORDER BY 1")
    found = erase(Person(ALICE), shop.data, dry_run=True)
    assert (found.mentions, found.shared_failures, found.records) == (1, 1, {"raw": 2})

    if is_cut_off:  # Whoever finishes it has only the hashes.
        with monkeypatch.context() as patch:
            patch.setattr(vacuum, "delete_unreferenced", None)
            patch.setattr(Mentions, "among", None)
            with pytest.raises(TypeError):
                erase(Person(ALICE), shop.data)
    assert erase(Person("carol" if is_cut_off else ALICE), shop.data).mentions == 1

    assert traces(shop.data, ALICE) == set()
    assert shop.sql("SELECT event_key FROM events WHERE user_id = 'bob' ORDER BY 1") == keys
    with closing(shop.options.open_stream("raw")) as stream:
        shop.send(*stream.read("another", 0, 1 << 20).records)
    assert shop.replay(fix=to_number).landed == 1
    carts = shop.sql("SELECT unnest(contexts_com_acme_cart_1[1]) FROM events WHERE user_id = 'bob'")
    assert sorted(row[-2:] for row in carts) == [(1, "ski"), *((n, BLANK) for n in range(2, 6))]
    assert "plain id" not in json.dumps(found.out_of_reach)


def test_a_waiting_event_is_blanked_only_once_it_has_its_key(shop, monkeypatch):
    monkeypatch.setattr(stream_erasure, "_STOPPED_SECONDS", 0)
    loaded, waiting = get(**bobs(1)), get(**bobs(2))
    shop.send(loaded)
    with closing(shop.options.open_stream("raw")) as stream:
        stream.append([loaded, waiting, get(uid=ALICE)])  # As a crash before a commit leaves it.

    done = erase(Person(ALICE), shop.data)
    assert done.records == {"raw": 1}
    assert any("not yet loaded: 2." in place for place in done.out_of_reach)
    monkeypatch.setattr(stream_erasure, "_RUNNING_SECONDS", 0)
    with pytest.raises(PisteError, match="yet to be loaded"):
        finish_erasures(shop.options)

    with Pipeline(shop.data, "--schemas", shop.schemas):
        wait_until(lambda: not erasures.is_unfinished(shop.lake))
    shop.send(waiting)  # The tracker's retry.

    assert traces(shop.data, ALICE) == set()
    carts = shop.sql("SELECT unnest(contexts_com_acme_cart_1[1]) FROM events")
    assert sorted(row[-2:] for row in carts) == [(1, BLANK), (2, BLANK)]


def test_a_blanked_failure_and_its_retry_land_once(shop):
    sent = get(**bobs("3"), eid=EVENT_ID)
    shop.send(sent)
    erase(Person(ALICE), shop.data)
    shop.price_is("string")

    assert shop.replay().landed == 1
    shop.send(sent)

    assert shop.sql("SELECT contexts_com_acme_cart_1[1].sku FROM events") == [(BLANK,)]


def test_a_replayed_failure_keeps_the_page_that_its_referer_gave(shop):
    page = "https://shop.example/?friend="
    shop.send(record(querystring=f"e=pv&co={quote(cart())}", referer_uri=page + quote(ALICE)))
    erase(Person(ALICE), shop.data)

    shop.replay(fix=to_number)

    assert shop.sql("SELECT page_url FROM events") == [(page + quote(BLANK),)]


def test_a_requests_user_agent_and_path_are_blanked(shop):
    shop.send(get())
    with closing(shop.options.open_stream("raw")) as stream:
        stream.append([record(user_agent=f"App ({ALICE})"), record(path=f"/{ALICE}/v1")])
        stream.commit(stream.read("enrich", 0, 1 << 20))

    assert erase(Person(ALICE), shop.data).records == {"raw": 2}
    assert traces(shop.data, ALICE) == set()


def test_others_adobe_hits_stay_without_the_id(tmp_path):
    made, data = feeds.hits(30), tmp_path / "data"
    made[0] |= {"post_evar1": f"referred by {ALICE}", "post_referrer": f"/?by={quote(ALICE)}"}
    feeds.deliver(tmp_path / "feeds", made)
    adobe.load(tmp_path / "feeds", data)

    assert erase(Person(ALICE), data).rows["adobe_hits"] == 0

    assert traces(data, ALICE) == set()
    counts = f"count(*), count(*) FILTER (post_evar1 = 'referred by {BLANK}')"
    assert piste.connect(data).sql(f"SELECT {counts} FROM adobe_hits").fetchall() == [(30, 1)]


@pytest.mark.parametrize("is_left_unfinished", [False, True])
def test_a_short_ids_pseudonym_is_not_blanked_either(shop, monkeypatch, is_left_unfinished):
    mask(shop.enrichments)
    shop.start()
    shop.send(get(uid="42"), get(**bobs(1, "42")), get(**bobs(2)))

    with monkeypatch.context() as patch:
        if is_left_unfinished:
            patch.setattr(erasures, "advance", lambda *_: None)
        erase(Person(["42", ALICE]), shop.data)
    assert erasures.is_unfinished(shop.lake) == is_left_unfinished
    finish_erasures(shop.options)

    skus = shop.sql("SELECT contexts_com_acme_cart_1[1].sku FROM events ORDER BY 1")
    assert skus == [("0" * 64,), (pseudonym("42"),)]
