"""No one record stops the loader or a replay, and none brings credentials into the lake."""

import json
from copy import deepcopy

import pytest

from piste.enrich.failure import record_row
from piste.enrich.quarantine import REASON
from piste.model.bad_row import FailureType, size_violation
from piste.runtime import recovery
from support.carts import cart, to_number
from support.enrichments import configure
from support.events import get, record
from support.lakes import lines, loader
from support.people import mask

ODD = [None, 5, [[]], {"a": 1}, "\ud800", "0001-01-01T00:00:00+01:00"]
SPOILER = """
from piste.enrich.enrichment import Enrichment

class Spoiler(Enrichment):
    name = "spoiler"

    def __call__(self, event, hit):
        if event.app_id == "spoiled":
            event.collector_tstamp = "soon"

ENRICHMENT = Spoiler
"""


def spoiled(value):
    """Copies of some JSON, each with one part replaced."""
    yield from ODD
    inner = value if isinstance(value, dict) else dict(enumerate(value[:1]))
    for name, part in inner.items():
        for odd in () if part is None else spoiled(part) if type(part) in (dict, list) else ODD:
            (copy := deepcopy(value))[name] = odd
            yield copy


def test_misshapen_bad_rows_are_loaded_listed_and_replayed(shop):
    mask(shop.enrichments)
    shop.start()
    rows = shop.bad_rows(get(co=cart(), uid="bob"), b"junk")
    records = [json.dumps(odd).encode() for row in rows for odd in spoiled(json.loads(row))]

    loaded = loader(shop.data).load_failures(records)
    assert recovery.failures(shop.data, limit=1000, reveal=True).failures == loaded > 20
    assert shop.replay(fix=to_number).chosen == loaded


def test_an_event_from_the_year_0_is_a_failure(shop):
    assert loader(shop.data).load_events(lines(1, day="0000-01-01") + lines(1)) == 1
    assert shop.open() == [("collector_tstamp",)]


def test_a_quarantined_request_is_replayed_only_by_name(shop):
    row = record_row(FailureType.GENERIC, {"errors": [REASON]}, get())
    loader(shop.data).load_failures([row])
    shop.send(get(co=cart()))

    report = shop.replay(fix=to_number)
    assert (report.landed, report.skipped.total()) == (1, 1)
    assert shop.replay(recovery.Choice(ids=shop.open("failure_id")[0])).landed == 1


def test_an_event_that_an_enrichment_spoils_holds_back_no_other(shop):
    shop.send(get(co=cart(), aid="spoiled"), get(co=cart()))
    (shop.enrichments / "spoiler.py").write_text(SPOILER)
    configure(shop.enrichments, "spoiler")
    shop.start()

    assert shop.replay(fix=to_number).landed == 1
    assert shop.open("app_id") == [("spoiled",)]


@pytest.mark.parametrize(
    "excerpt",
    [
        record(headers=['authorization: Digest response="secret"', "Accept: all"]).decode(
            "latin-1"
        ),
        json.dumps({"headers": ['Proxy-Authorization: Digest response="secret"', "Accept: all"]}),
    ],
)
def test_a_size_violation_keeps_no_credentials(excerpt):
    row = size_violation("enrich", 1, 2, "too large", excerpt)
    assert b"secret" not in row
    assert b"Accept: all" in row
