"""With workers, the stages give the lake that they give alone."""

from contextlib import closing
from dataclasses import replace
from threading import Event
from uuid import uuid4

import pytest

import piste
from piste.enrich import stage
from piste.iglu.resolver import Resolver
from piste.iglu.sources import UnreachableError
from piste.lake import shares
from piste.model.schema_key import SchemaKey
from piste.runtime.options import Options
from piste.runtime.stages import enrich, helping, loader
from piste.runtime.status import status
from piste.workers import Workers
from support.carts import cart
from support.enrichments import Setup
from support.events import post
from support.pipeline import wait_until
from support.schemas import contexts, entity, publish, uri

ROWS = "SELECT * EXCLUDE (etl_tstamp, load_tstamp) FROM events ORDER BY event_id"


@pytest.fixture
def answers(monkeypatch):
    """Shares every batch, once its worker is ready. Gives what the workers answered."""
    share, seen = Workers.share, []

    def patient(self, records, context=None):
        wait_until(lambda: all(one.is_ready() or one._not_before for one in self._workers))
        for position, (part, done) in enumerate(share(self, records, context)):
            seen.extend([done] if position else [])
            yield part, done

    monkeypatch.setattr(Workers, "share", patient)
    for module in (stage, shares):
        monkeypatch.setattr(module, "_WORTH_SHARING_BYTES", 0)
    return seen


def drain(options, records, *runs):
    with closing(options.open_stream("raw")) as raw:
        raw.append(records)
    stop = Event()
    stop.set()
    for run in runs or [it.set_up(options) for it in (enrich, loader)]:
        run(stop)


def tagged(name, **data):
    return post({"eid": str(uuid4()), "co": contexts(entity(uri(name), data))})


def test_the_lake_is_the_same(tmp_path, answers):
    setup = Setup(tmp_path)
    setup.add("anon_ip", anonOctets=1)
    for name in ("cart", "first", "second"):
        publish(tmp_path, uri(name), {"price": {"type": "number"}})
    first = [tagged("first")]
    a_new_column = [tagged("first", price=1), tagged("second", price=2)]
    twice = tagged("first", price=3, undeclared=True)
    known_columns = [twice, tagged("first"), post({"co": cart()}), tagged("second", price=4), twice]

    lakes = []
    for workers in (1, 2):
        options = replace(setup.options(), data=tmp_path / f"data-{workers}", workers=workers)
        for records in (first, a_new_column, known_columns):
            drain(options, records)
        lakes.append((piste.connect(options.data).sql(ROWS).fetchall(), status(options.data)))

    (alone, counted_alone), (shared, counted) = lakes
    assert shared == alone
    assert len(shared) == 6
    assert counted.accounts == counted_alone.accounts
    assert counted.accounts.adds_up
    assert [type(answer) for answer in answers] == [
        stage.Share,
        type(None),
        stage.Share,
        shares.Share,
    ]


def test_the_loader_leaves_no_worker_waiting_to_answer(monkeypatch):
    class Two:
        def share(self, records, schema):
            yield records[:1], None
            self.has_answered = True
            yield records[1:], shares.Share([], None)

    monkeypatch.setattr(shares, "_WORTH_SHARING_BYTES", 0)
    monkeypatch.setattr(shares, "convert_share", lambda *_, **__: None)

    assert shares.convert(workers := Two(), None, [b"a new column", b"none"], None) is None
    assert workers.has_answered


def test_enrichments_that_were_edited_after_the_start_are_not_used(tmp_path, answers):
    setup = Setup(tmp_path)
    setup.add("anon_ip", anonOctets=1)
    options = replace(setup.options(), workers=2)
    runs = enrich.set_up(options), loader.set_up(replace(options, workers=1))

    setup.add("anon_ip", enabled=False)
    drain(options, [post({"eid": str(uuid4())}) for _ in range(4)], *runs)

    addresses = piste.connect(options.data).sql("SELECT user_ipaddress FROM events").fetchall()
    assert addresses == [("192.0.2.x",)] * 4


@pytest.mark.parametrize(("is_down", "answer"), [(False, "done"), (True, None)])
def test_a_worker_declines_while_a_registry_is_down(monkeypatch, is_down, answer):
    class Registry:
        name = "registry"

        def fetch(self, key):
            if is_down:
                raise UnreachableError("refused")

    monkeypatch.setattr(Options, "resolver", lambda _: Resolver([(Registry(), ())], ttl=60))
    for name in ("log_as_a_worker", "relax_garbage_collection"):
        monkeypatch.setattr(helping, name, lambda *_: None)

    def build(resolver):
        return lambda *_: resolver.resolve(SchemaKey.parse(uri("cart"))) and "done"

    assert helping.set_up_worker("enrich", Options(None, None), build)([], None) == answer
