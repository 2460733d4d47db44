import json
import pickle
import sys
from base64 import urlsafe_b64encode
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlencode
from uuid import uuid4

import pytest

from piste import adobe
from piste.errors import PisteError
from piste.extract import archive
from piste.extract.files import find
from piste.lake import rewrite, vacuum
from piste.lake.backup import backup
from piste.lake.privacy import erasures
from piste.model.bad_row import size_violation
from piste.model.erased import ERASED
from piste.runtime.privacy import Person, erase
from piste.runtime.status import status
from piste.streams import Progress, rewriting
from support import adobe as feeds
from support import docs
from support.carts import cart, to_number
from support.commands import call_piste
from support.events import TP2, batch_body, get, post, record
from support.lakes import lines, loader, sql
from support.people import ALICE, ALICES_BROWSER, ALICES_COOKIE, mask, pseudonym
from support.pipeline import Pipeline, run_piste, wait_until
from support.schemas import offline_resolver
from support.stores import s3, s3_server  # noqa: F401
from support.traces import holds, traces

HER_IDS = (ALICE, pseudonym(ALICE), ALICES_BROWSER, ALICES_COOKIE)
COOKIES = f"user={quote(ALICE)}; _sp_id.1a2b={ALICES_BROWSER}.17.1; sp={ALICES_COOKIE}; a=b"
USERS = "SELECT user_id FROM events ORDER BY 1"


def hers(price=1, **more):
    cx = urlsafe_b64encode(cart(price, sku=ALICE, undeclared=ALICE).encode()).decode()
    url = f"https://shop.example/?who={quote(ALICE)}"
    return {"uid": ALICE, "duid": ALICES_BROWSER, "eid": str(uuid4()), "cx": cx, "url": url} | more


def bobs(**more):
    return {"uid": "bob", "tnuid": str(uuid4()), "eid": str(uuid4())} | more


def send_traffic(up):
    """Three events of Bob's, and two of his failures, in requests that he shares with Alice."""
    headers = {"Cookie": COOKIES}
    for body in (
        batch_body(hers(), bobs(), hers("9.99"), bobs(co=cart()), hers(unknown="1")),
        batch_body(bobs(), hers(), bobs()),
        batch_body(hers(), bobs(), hers())[:-1],
        batch_body(hers(page="x" * 2_000_000)),
    ):
        up.request("POST", TP2, body=body, headers=headers)
    up.request("GET", "/i?e=pv&" + urlencode(hers()), headers=headers)
    up.request("GET", f"/i?e=pv&duid={ALICES_BROWSER}", headers=headers)
    up.request("GET", "/a/b?" + urlencode(hers()), headers=headers)
    up.wait_for_rows(7)
    up.wait_for_rows(6, "failures")


def assert_accounts(shop):
    for name in ("events", "failures"):
        table = shop.lake.table(name)
        ((rows,),) = shop.sql(f"SELECT count(*) FROM {name}")
        assert table.counter("written") == rows + table.counter("erased")


@pytest.mark.parametrize(("running", "masked"), [(True, False), (False, True)])
def test_no_file_keeps_a_trace(shop, running, masked):
    if masked:
        mask(shop.enrichments)
    options = ("--enrichments", shop.enrichments, "--schemas", shop.schemas)
    with Pipeline(shop.data, *options) as up:
        send_traffic(up)
        if not running:
            up.kill()  # So that the streams' logs are left as they are.
        before = {path.split("/")[1] for path in traces(shop.data, *HER_IDS)}
        assert before >= {"events", "failures", "raw.sqlite", "enriched.sqlite", "bad.sqlite"}

        done = run_piste(
            "erase", "--data", shop.data, "--user-id", ALICE, "--with-devices", "--yes"
        )
        assert done.returncode == 0, done.stderr
        assert traces(shop.data, *HER_IDS) == set()
        assert not holds(done.stdout + done.stderr + up.log.read_text(), *HER_IDS)
        assert shop.sql(USERS) == [(pseudonym("bob") if masked else "bob",)] * 3
        if running:
            up.request("POST", TP2, body=batch_body(hers(), hers("9.99"), bobs()))
            up.wait_for_rows(4)
            assert up.stop() == 0
            assert traces(shop.data / "lake", *HER_IDS) == set()

    def fix(event):
        event.body = event.body and event.body.replace(",]", "]").replace(", ]", "]") + "}"
        to_number(event)

    assert shop.replay(fix=fix).landed == 2
    assert traces(shop.data / "lake", *HER_IDS) == set()
    accounts = status(shop.data).accounts
    assert accounts.problems == ()
    assert accounts.events_in.total == accounts.events_out.total
    assert accounts.events_out.erased == (10 if running else 8)
    assert_accounts(shop)


def test_it_previews_and_asks(shop):
    shop.send(get(**hers()), get(**hers("9.99")), get(duid=ALICES_BROWSER), get(uid="bob"))
    command = ("erase", "--data", shop.data, "--user-id", ALICE)

    refused = call_piste(*command, input="")
    assert refused.returncode == 1
    assert "1  rows of events\n          1  rows of failures" in refused.stderr
    assert "own devices: 1. They go only with --with-devices" in refused.stderr
    assert shop.counts() == (3, 1)
    assert "erasures" not in shop.lake.names()

    done = json.loads(run_piste(*command, "--json", input="y\n").stdout)
    assert done["rows"] == {"events": 1, "failures": 1}
    assert any("Backups" in place for place in done["out_of_reach"])


def test_the_documented_commands(shop, tmp_path):
    shop.send(get(uid="42"), get(uid="142"))
    shop.data.rename(tmp_path / "piste-data")
    for block in docs.blocks("docs/privacy.md", "sh"):
        docs.shell(block, tmp_path, Path(sys.executable).parent)
    (python,) = docs.blocks("docs/privacy.md", "python")
    docs.shell(f"python - <<'END'\n{python}END", tmp_path, Path(sys.executable).parent)
    assert sql(tmp_path / "piste-data", USERS) == [("142",)]


def test_ids_match_exactly_and_by_kind(shop):
    others = [{"uid": "142"}, {"uid": "420"}, {"duid": "42"}, {"se_la": "42"}, {"uid": "4 2"}]
    for more in ({}, {"co": cart()}, {"unknown": "42"}):
        shop.send(*(post(ids | more) for ids in [{"uid": "42"}, *others]))

    assert erase(Person("42"), shop.data).rows == {"events": 1, "failures": 2}
    assert shop.sql("SELECT count(*) FROM events") == [(5,)]
    assert len(shop.open()) == 10
    assert_accounts(shop)


@pytest.mark.parametrize("given", [ALICE, pseudonym(ALICE)])
def test_either_form_of_a_masked_id_finds_both(shop, given):
    mask(shop.enrichments)
    shop.start()
    shop.send(get(**hers()), get(**hers("9.99")), post(hers(unknown="1")))

    assert erase(Person(given), shop.data).rows == {"events": 1, "failures": 2}
    assert traces(shop.data, ALICE, pseudonym(ALICE)) == set()


def test_devices_that_others_used_are_spared(shop):
    nobody = "00000000-0000-0000-0000-000000000000"
    visits = [(ALICE, "own"), (None, "own"), (ALICE, "kiosk"), ("bob", "kiosk"), (None, "kiosk")]
    shop.send(*(get(duid=device, nuid=nobody, uid=user or "") for user, device in visits))

    done = erase(Person(ALICE), shop.data, with_devices=True)
    assert (done.devices, done.anonymous_events, done.shared_devices) == (1, 1, 2)
    left = shop.sql("SELECT user_id, domain_userid FROM events ORDER BY 1")
    assert left == [("bob", "kiosk"), (None, "kiosk")]


def test_a_device_is_shared_with_someone_whose_events_all_failed(shop):
    shop.send(get(uid=ALICE, duid="kiosk"), get(uid="bob", duid="kiosk", co=cart()))
    shop.send(get(uid=ALICE, duid="own", co=cart()), get(duid="own"))

    assert erase(Person(ALICE), shop.data, with_devices=True).rows == {"events": 2, "failures": 1}
    assert shop.open("user_id") == [("bob",)]


def test_a_batch_that_a_lone_enrich_may_hold_is_named(shop, monkeypatch):
    monkeypatch.setattr("piste.recovery.stream_erasure._STOPPED_SECONDS", 0)
    shop.send(get())
    with closing(shop.options.open_stream("raw")) as stream:
        stream.append([get(**hers())])
        stream.read("enrich", 0, 1 << 20)
        assert "erase again" in erase(Person(ALICE), shop.data).out_of_reach[0]


def test_a_webhook_and_a_hostile_body(shop):
    webhook = record(path="/com.acme/v1", body=b'{"uid": "42"}')
    hostile = record(path=TP2, body=b'{"uid": "42"}' + b'{\\"' * 300_000)
    shop.send(webhook, hostile)
    assert erase(Person("42"), shop.data).rows["failures"] == 1
    assert shop.open() == [("vendor/version",)]


def test_a_domain_id_is_found_in_links_and_in_either_case(shop):
    link = f"https://other.example/?_sp={ALICES_BROWSER}.1710072000000"
    shop.send(get(url=link), post({"url": link, "unknown": "1"}), get(duid=ALICES_BROWSER), get())

    erase(Person(domain_userid=ALICES_BROWSER.upper()), shop.data)
    assert traces(shop.data, ALICES_BROWSER) == set()
    assert shop.sql("SELECT count(*) FROM events") == [(1,)]


@pytest.mark.parametrize(
    ("person", "message"),
    [
        (Person(network_userid="00000000-0000-0000-0000-000000000000"), "many people"),
        (Person(network_userid="00000000-0000-4000-a000-000000000000"), "many people"),
        (Person(adobe_visitor_id="0" * 38), "many people"),
        (Person(adobe_visitor_id="bob"), "visid_high"),
        (Person(" "), "empty"),
        (Person(), "Name who"),
    ],
)
def test_shared_and_empty_ids_are_refused(tmp_path, person, message):
    loader(tmp_path)
    with pytest.raises(PisteError, match=message):
        erase(person, tmp_path)


def test_unknown_masks_are_not_guessed(shop):
    mask(shop.enrichments)
    shop.send(get(**hers()), get(dtm="soon"))
    with pytest.raises(PisteError, match="--enrichments"):
        erase(Person(ALICE), shop.data)
    (shop.data / "up.json").unlink()
    with pytest.raises(PisteError, match="--enrichments"):
        erase(Person(ALICE), shop.data)
    assert erase(Person(ALICE), shop.data, enrichments=shop.enrichments).rows["events"] == 1


def test_no_writer_brings_them_back(shop, tmp_path):
    running = loader(shop.data)  # It has not heard of the erasure.
    shop.send(get(co=cart()), record(path=TP2, body=b"?"))
    erase(Person(ALICE), shop.data)

    assert running.load_events(lines(2, user_id=ALICE) + lines(1, user_id="bob")) == 1
    assert running.load_failures([size_violation("c", 9, 99, "large", f'"uid":"{ALICE}"')]) == 0
    (tmp_path / "old.tsv").write_bytes(b"\n".join([*lines(2, user_id=ALICE), ALICE.encode()]))
    assert archive.load(find(tmp_path / "old.tsv"), shop.lake, offline_resolver()).new == 0
    (tmp_path / "bad.json").write_bytes(shop.bad_rows(get(**hers("9.99")))[0])
    assert shop.replay(files=tmp_path / "bad.json", fix=to_number).landed == 0

    def names_her(event):
        to_number(event)
        event.parameters |= {} if event.body else {"uid": ALICE}
        event.body = event.body and batch_body(hers("9.99"), bobs()).decode()

    assert shop.replay(fix=names_her).landed == 1
    assert shop.sql(USERS) == [("bob",)] * 2
    assert traces(shop.data, ALICE) == set()
    assert_accounts(shop)


def test_an_erasure_between_a_writers_check_and_its_commit(shop, monkeypatch):
    shop.send(get())
    other = loader(shop.data.with_name("other"), shop.lake.url)
    (shop.data.with_name("other") / "privacy.key").symlink_to(shop.data / "privacy.key")
    table = other._events.table

    def erase_then_write(rows):
        monkeypatch.undo()
        erase(Person(ALICE), shop.data)
        return table.write(rows)

    monkeypatch.setattr(table, "write", erase_then_write)
    assert other.load_events(lines(1, user_id=ALICE) + lines(1, user_id="bob")) == 1
    assert traces(shop.data, ALICE) == set()


def test_waiting_records_are_erased_and_counted(shop):
    tables = loader(shop.data)
    with closing(shop.options.open_stream("enriched")) as stream:
        stream.append(lines(2, user_id=ALICE) + lines(1, user_id="bob"))
        assert erase(Person(ALICE), shop.data).records == {"enriched": 2}
        batch = stream.read("loader", 0, 1 << 20)
    assert batch.records[:2] == [ERASED, ERASED]
    for _ in range(2):  # As after a crash.
        tables.load_events(batch.records, batch.progress)
        tables.load_failures([ERASED], Progress("bad", 1))

    events, failures = map(shop.lake.table, ("events", "failures"))
    assert [*map(events.counter, ("written", "erased", "duplicates"))] == [3, 2, 0]
    assert [*map(failures.counter, ("written", "erased", "duplicates"))] == [1, 1, 0]
    assert shop.bad_rows(ERASED) == []


def cut_off(shop, monkeypatch, module, step):
    shop.send(get(**hers()), get(**hers("9.99")), get(uid="bob"))
    with closing(shop.options.open_stream("raw")) as stream:
        stream.append([get(**hers())])
    with monkeypatch.context() as patch:
        patch.setattr(module, step, lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            erase(Person(ALICE), shop.data)
    assert traces(shop.data, ALICE)


@pytest.mark.parametrize(
    "step", [(rewriting, "rewrite"), (rewrite, "rewrite"), (vacuum, "delete_unreferenced")]
)
def test_the_next_erasure_finishes_one_that_was_cut_off(shop, monkeypatch, step):
    cut_off(shop, monkeypatch, *step)
    erase(Person("someone else"), shop.data)
    assert traces(shop.data, ALICE) == set()
    assert_accounts(shop)


def test_piste_up_finishes_one_that_was_cut_off(shop, monkeypatch):
    cut_off(shop, monkeypatch, rewriting, "rewrite")
    with Pipeline(shop.data, "--schemas", shop.schemas):
        wait_until(lambda: not erasures.is_unfinished(shop.lake))
        assert traces(shop.data, ALICE) == set()
    assert shop.sql(USERS) == [("bob",)]


def test_adobe_hits_go_and_are_not_delivered_again(tmp_path):
    made, data, high = feeds.hits(60), tmp_path / "data", str(2**64 - 1 - 3)
    theirs = sum(hit["post_visid_high"] == high for hit in made)
    feeds.deliver(tmp_path / "feeds", made)
    adobe.load(tmp_path / "feeds", data)
    assert traces(data, high)

    done = erase(Person(adobe_visitor_id=f"{high}-3"), data)
    assert done.rows["adobe_hits"] == theirs > 0
    assert any("outputs.raw" in place for place in done.out_of_reach)
    assert traces(data, high) == set()

    feeds.deliver(tmp_path / "feeds", made[::-1])
    hers_alone = [hit for hit in made if hit["post_visid_high"] == high]
    feeds.deliver(tmp_path / "feeds", hers_alone, "shop_2018-08-02")
    assert [outcome.state for outcome in adobe.load(tmp_path / "feeds", data)] == ["loaded"] * 2
    assert sql(data, "SELECT count(*) FROM adobe_hits") == [(60 - theirs,)]
    assert traces(data, high) == set()


def test_a_backup_remembers_erasures(shop, tmp_path):
    shop.send(get())
    erase(Person(ALICE), shop.data)
    copy = loader(backup(tmp_path / "copy", shop.data))
    assert copy.load_events(lines(1, user_id=ALICE)) == 0
    assert pickle.loads(pickle.dumps(erasures.read(shop.lake))).holds(erasures.Id.USER, ALICE)


def test_sealing_replay_and_erasure_in_a_bucket(shop, s3, tmp_path):  # noqa: F811
    mask(shop.enrichments)
    shop.start()
    shop.lake = type(shop.lake).of(shop.data, s3)
    shop.send(get(**hers()), get(**hers("9.99")), get(**bobs(co=cart())))

    done = erase(Person(ALICE), shop.data)
    assert done.rows == {"events": 1, "failures": 1}
    assert any("versioning" in place for place in done.out_of_reach)
    assert shop.replay(fix=to_number).landed == 1
    for entry in shop.lake.folder.files():
        (copy := shop.data / "fetched" / entry.path).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(shop.lake.folder.read(entry.path))
    assert traces(shop.data, pseudonym("bob"))
    assert traces(shop.data, ALICE, pseudonym(ALICE)) == set()
