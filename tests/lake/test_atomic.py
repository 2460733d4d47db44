import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piste.lake.atomic import Lines
from piste.model import clock
from piste.model.event import FIELDS
from support.events import tsv
from support.schemas import contexts, entity, uri

EVENT_ID = "0b9c1f3e-5a47-4d2b-9e61-7c8d2a4f6b10"


def key(**fields):
    usual = {
        "event_id": EVENT_ID,
        "collector_tstamp": "2024-03-10 12:00:00.000",
        "dvce_created_tstamp": "2024-03-10 11:59:58.000",
        "event": "page_view",
    }
    return Lines([tsv(**usual | fields)]).event_keys()[0]


def test_atomic_fields_are_typed(lake):
    lake.load(page_title='"é\r', txn_id="-7", br_cookies="0", tr_total="19.90", se_value="1E-7")

    assert lake.sql(
        "SELECT page_title, txn_id, br_cookies, tr_total, se_value, user_id, collector_tstamp,"
        " source, collector_date, overflow FROM events"
    ) == [
        (
            *('"é\r', -7, False, Decimal("19.90"), 1e-7, None),
            *(datetime(2024, 3, 10, 12, tzinfo=UTC), "tracker", date(2024, 3, 10), None),
        )
    ]


@pytest.mark.parametrize(
    ("field", "text", "stored", "exact"),
    [
        ("tr_total", "19.989999999999998", Decimal("19.99"), False),
        ("tr_total", "19.900", Decimal("19.90"), True),
        ("tr_total", "1" + "0" * 60, None, False),
        ("tr_total", "NaN", None, False),
        ("se_value", "1" + "0" * 350, None, False),
        ("txn_id", "2147483648", None, False),
        ("true_tstamp", "yesterday", None, False),
        (
            "true_tstamp",
            "2024-03-10 12:00:00.000000001",
            datetime(2024, 3, 10, 12, tzinfo=UTC),
            False,
        ),
        (
            "true_tstamp",
            "2024-03-10 12:00:00.000000000",
            datetime(2024, 3, 10, 12, tzinfo=UTC),
            True,
        ),
    ],
)
def test_what_a_column_cannot_hold_exactly_is_kept_in_overflow(lake, field, text, stored, exact):
    lake.loader.load_events([lake.line(app_id="a"), lake.line(app_id="b", **{field: text})])

    assert lake.sql(f"SELECT {field}, overflow FROM events ORDER BY app_id") == [
        (None, None),
        (stored, None if exact else json.dumps({field: text}, separators=(",", ":"))),
    ]


def test_the_widest_timestamps_load_and_read(lake):
    for instant in ("0000-01-01 00:00:00.000", "9999-12-31 23:59:59.999"):
        lake.load(derived_tstamp=instant, dvce_created_tstamp=instant)

    assert lake.column("epoch_ms(derived_tstamp)") == [clock.EARLIEST, clock.LATEST]
    assert lake.open("rebuilt").load_events([lake.line()]) == 1


def test_damaged_lines_become_failures_and_the_rest_load(lake):
    damaged = [b"junk", b"a\tb", b"\xff", lake.line(event_id=""), lake.line(collector_tstamp="x")]

    assert lake.loader.load_events([damaged[0], lake.line(app_id="fine"), *damaged[1:]]) == 1
    assert lake.column("app_id") == ["fine"]
    assert set(lake.sql("SELECT failure_type, path, message FROM failures")) == {
        ("loader_parsing_error", None, "NotTSV"),
        ("loader_parsing_error", None, "the line has 2 fields"),
        ("loader_parsing_error", None, "the line is not UTF-8"),
        ("loader_parsing_error", "event_id", "is required"),
        ("loader_parsing_error", "collector_tstamp", "is not a timestamp"),
    }


def test_the_event_key_never_changes():
    """Stored keys are compared with new ones for as long as a lake lives."""
    assert key() == "65eda0bef711d139311a4e9e1d6d89f6"
    assert (
        key(contexts=contexts(entity(uri("cart"), {"n": 1}))) == "65eda0be18bd2a7c2c30052debf45a80"
    )


def test_the_event_key_ignores_what_changes_when_a_tracker_retries():
    retried = key(
        collector_tstamp="2024-03-11 08:00:00.000",
        dvce_sent_tstamp="2024-03-11 08:00:00.000",
        dvce_created_tstamp="2024-03-10 11:59:58",
        user_ipaddress="192.0.2.1",
        network_userid="new cookie",
        useragent="updated",
        derived_contexts="{}",
    )

    assert retried == key()
    assert len({key(), key(page_title="a"), key(se_label="a"), key(contexts="{}")}) == 4


@given(st.lists(st.lists(st.binary(max_size=6), max_size=140).map(b"\t".join), max_size=4))
def test_any_line_is_a_row_or_damaged(lines):
    parsed = Lines([*lines, b"\t" * (len(FIELDS) - 1)])

    assert sorted([*parsed.positions, *parsed.damaged]) == list(range(len(lines) + 1))
    assert len(parsed.event_keys()) == len(parsed)
