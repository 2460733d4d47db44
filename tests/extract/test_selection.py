import json
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import piste
from piste.errors import PisteError
from piste.extract import selection
from support.archives import BLOG_POST, TIMING, WEB_PAGE, Archive, line, rows
from support.schemas import contexts, entity, envelope, unstruct, uri

NOON = datetime(2024, 3, 10, 12, tzinfo=UTC)
CLICK = unstruct(uri("link-click"), {"x": 1.5, "a.b, c": "odd", "items": [{"n": 1}, {}, {"n": 3}]})
EVENT = {
    "app_id": '"shop',
    "txn_id": "7",
    "tr_total": "19.90",
    "se_value": "1E-7",
    "br_cookies": "1",
    "geo_latitude": "51.5",
    "geo_longitude": "-0.12",
    "refr_dvce_tstamp": "2024-03-10 12:00:00",
    "contexts": BLOG_POST,
    "unstruct_event": CLICK,
    "derived_contexts": contexts(entity(uri("WebPage", "1-0-1", "org.schema"), {"genre": "news"})),
}


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("app_id", '"shop'),
        ("user_id", None),
        ("txn_id int?", 7),
        ("txn_id string", "7"),
        ("tr_total", Decimal("19.90")),
        ("tr_total double?", 19.9),
        ("se_value string", "1E-7"),
        ("br_cookies bool?", True),
        ("collector_tstamp DateTime?", NOON),
        ("refr_device_tstamp DateTime?", NOON),
        ("geo_location string", "51.5,-0.12"),
        ("context", BLOG_POST),
        ("unstruct_event", CLICK),
        ("context.data.genre", "blog"),
        ("contexts.data.breadcrumb[1]", "releases"),
        ("context.data.breadcrumb[-2]", "blog"),
        ("context.data.breadcrumb[2]", None),
        ("context.data.breadcrumb", '["blog", "releases"]'),
        ("context.data.navigationStart", "1415358089861"),
        ("context.data.navigationStart long", 1415358089861),
        ("context[*].data.genre", ["blog"]),
        ("context[*].data.missing", None),
        ("context[*].schema", [WEB_PAGE, TIMING]),
        ("context[1].data.genre", None),
        ("derived_contexts.data.genre", "news"),
        ("unstruct_event.data.x double", 1.5),
        ('unstruct_event.data."a.b, c"', "odd"),
        ('unstruct_event.data["a.b, c"]', "odd"),
        ("unstruct_event.data.items[*].n int", [1, 3]),
        ("unstruct_event_com_acme_link-click_1.x", "1.5"),
        ("contexts_org_schema_web_page_1.genre", "blog"),
        ("contexts_org_schema_web_page_1[*].genre", ["blog", "news"]),
        ("contexts_org_schema_web_page_2.genre", None),
        ("contexts_org_schema_web_page_2", None),
    ],
)
def test_a_column_gives_its_value(archive, select, expected):
    assert archive.value(select, **EVENT) == expected


def test_a_schemas_column_is_its_sent_then_its_derived_entities(archive):
    assert json.loads(archive.value("contexts_org_schema_web_page_1 string", **EVENT)) == [
        {"genre": "blog", "breadcrumb": ["blog", "releases"], "_schema_version": "1-0-0"},
        {"genre": "news", "_schema_version": "1-0-1"},
    ]


def test_columns_are_named_as_written_or_by_as(archive):
    select = 'context.data.genre,\n txn_id long AS n, app_id as "the, app", se_value AS v string,'

    schema = piste.extract(archive.write(), select).schema

    assert {field.name: str(field.type) for field in schema} == {
        "context.data.genre": "string",
        "n": "int64",
        "the, app": "string",
        "v": "string",
    }


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("9223372036854775807", "long", 2**63 - 1),
        ("1e3", "int", 1000),
        ('"12"', "int", 12),
        ("0.1000000000000000000001", "string", "0.1000000000000000000001"),
        ("true", "bool", True),
        ('""', "string", ""),
        ('"null"', "string", "null"),
        (r'"a\tb\ud83d"', "string", "a\tb?"),
        ('"2024-03-10T12:00:00Z"', "DateTime", NOON),
        ('"2024-03-10T13:30:00.5+01:30"', "DateTime", NOON.replace(microsecond=500_000)),
    ],
)
def test_json_values_are_cast_from_their_own_text(archive, text, kind, expected):
    sent = unstruct(uri("a"), {"x": "X"}).replace('"X"', text)

    assert archive.value(f"unstruct_event.data.x {kind}", unstruct_event=sent) == expected


def test_every_mistake_is_reported_before_a_file_is_opened():
    select = (
        "app_di, txn_id integr, context.dat.genre, context.genre, platform.x, se_label int?, "
        "contexts_page, event event_id x, user_id, v_etl AS USER_ID"
    )

    with pytest.raises(PisteError) as raised:
        piste.extract("nowhere", select)

    expected = [
        "Did you mean app_id?",
        "Did you mean int?",
        "Did you mean context.data.genre?",
        "Did you mean context.data.genre?",
        "platform is not JSON",
        "cannot be read as int. Use string.",
        "--describe lists",
        "with commas between columns",
        "user_id: 2 columns have this name",
    ]
    for mistake, words in zip(str(raised.value).splitlines()[1:], expected, strict=True):
        assert words in mistake


PIECES = [
    "context",
    "unstruct_event",
    "app_id",
    ".data",
    ".schema",
    " as ",
    " long",
    *'.[]*0,"\\ ?é',
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_selection_is_understood_or_refused(text):
    with suppress(PisteError):
        assert selection.parse(text)


KEYS = st.sampled_from(["a", "a", "b", "é.", '"', "", "key_0"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
DATA = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4) | VALUES
ENTITIES = st.lists(st.builds(entity, st.sampled_from([WEB_PAGE, TIMING]), DATA), max_size=3)


def walk(value, steps):
    if value is None or not steps:
        return [] if value is None else [value]
    step, inner = steps[0], []
    if isinstance(step, str):
        inner = [value.get(step)] if isinstance(value, dict) else []
    elif isinstance(value, list):
        inner = value if step is ... else value[step : step + 1]
    return [found for part in inner for found in walk(part, steps[1:])]


def paths_in(value):
    yield []
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            for rest in paths_in(inner):
                yield [step, *rest]
                if isinstance(step, int):
                    yield [..., *rest]


def plainly(entities, steps, every):
    found = [hits for item in entities if (hits := walk(item["data"], steps))]
    texts = [[hit if isinstance(hit, str) else json.dumps(hit) for hit in hits] for hits in found]
    if not texts:
        return None
    if every:
        return [text for hits in texts for text in hits]
    return texts[0] if ... in steps else texts[0][0]


@given(st.lists(st.tuples(ENTITIES, ENTITIES), min_size=1, max_size=3), st.data())
def test_a_path_agrees_with_a_plain_walk_of_the_json(tmp_path_factory, events, data):
    present = [path for sent, _ in events for item in sent for path in paths_in(item["data"])]
    steps = data.draw(st.sampled_from([*reversed(present), ["a", 0]]))
    path = "".join(map(selection.spell, steps))
    file = Archive(tmp_path_factory.getbasetemp()).write(
        *(
            line(
                contexts=contexts(*sent),
                derived_contexts=contexts(*derived),
                unstruct_event=envelope("unstruct_event", sent[0]) if sent else "",
            )
            for sent, derived in events
        )
    )
    select = [
        f"context.data{path}",
        f"context[*].data{path}",
        f"unstruct_event.data{path}",
        f"contexts_org_schema_web_page_1[*]{path}",
    ]

    assert rows(file, select) == [
        (
            plainly(sent, steps, every=False),
            plainly(sent, steps, every=True),
            plainly(sent[:1], steps, every=False),
            plainly([e for e in sent + derived if e["schema"] == WEB_PAGE], steps, every=True),
        )
        for sent, derived in events
    ]
