import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow.parquet as pq
import pytest

from piste.lake import arrival, placement
from piste.lake.atomic import Lines
from support.schemas import contexts, entity, publish, unstruct, uri

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
CART = "contexts_com_acme_cart_1"


def overflow(lake):
    return [json.loads(text) if text else None for text in lake.column("overflow")]


def test_each_kind_of_property_gets_its_type(lake):
    price = {"type": "number", "multipleOf": 0.01, "minimum": 0, "maximum": 9999}
    publish(
        lake.registry,
        uri("orderPlaced"),
        {
            "orderId": STRING,
            "placedAt": {"type": "string", "format": "date-time"},
            "dueOn": {"type": "string", "format": "date"},
            "gift": {"type": ["boolean", "null"]},
            "weight": {"type": "number"},
            "notes": {},
            "lines": {
                "type": "array",
                "items": {"type": "object", "properties": {"unitPrice": price}},
            },
        },
    )
    data = {
        "orderId": "é1",
        "placedAt": "2024-03-10T13:00:00.25+01:00",
        "dueOn": "2024-03-12",
        "gift": None,
        "weight": 2,
        "notes": {"a": [1]},
        "lines": [{"unitPrice": 19.9}, {}],
    }
    lake.load(unstruct_event=unstruct(uri("orderPlaced"), data))

    assert lake.column("unstruct_event_com_acme_order_placed_1") == [
        {
            "due_on": date(2024, 3, 12),
            "gift": None,
            "lines": [{"unit_price": Decimal("19.90")}, {"unit_price": None}],
            "notes": '{"a":[1]}',
            "order_id": "é1",
            "placed_at": datetime(2024, 3, 10, 12, 0, 0, 250000, UTC),
            "weight": 2.0,
        }
    ]
    assert overflow(lake) == [None]


def test_entities_keep_their_row_and_order_across_versions(lake):
    publish(lake.registry, uri("cart"), {"n": INTEGER})
    publish(lake.registry, uri("cart", "1-0-1"), {"n": INTEGER, "coupon": STRING})

    def cart(n, version):
        return entity(uri("cart", version), {"n": n})

    lake.loader.load_events(
        [
            lake.line(
                app_id="a",
                contexts=contexts(cart(1, "1-0-1"), cart(2, "1-0-0")),
                derived_contexts=contexts(cart(3, "1-0-1")),
            ),
            lake.line(app_id="b"),
            lake.line(app_id="c", contexts=contexts(cart(4, "1-0-0"))),
        ]
    )

    summary = f"[c._schema_version || ':' || c.n FOR c IN {CART}]"
    assert lake.sql(f"SELECT {summary} FROM events ORDER BY app_id") == [
        (["1-0-1:1", "1-0-0:2", "1-0-1:3"],),
        (None,),
        (["1-0-0:4"],),
    ]


def test_a_later_version_adds_fields_that_older_rows_read_as_null(lake):
    def owner(**properties):
        return {"type": "object", "properties": properties}

    publish(lake.registry, uri("cart"), {"n": INTEGER, "owner": owner(id=STRING)})
    publish(lake.registry, uri("cart", "1-1-0"), {"coupon": STRING, "owner": owner(age=INTEGER)})
    lake.load()
    lake.load(contexts=contexts(entity(uri("cart"), {"n": 1, "owner": {"id": "x"}})))
    lake.load(contexts=contexts(entity(uri("cart", "1-1-0"), {"coupon": "A", "owner": {"age": 3}})))

    expected = [
        None,
        [{"_schema_version": "1-0-0", "n": 1, "owner": {"id": "x", "age": None}, "coupon": None}],
        [{"_schema_version": "1-1-0", "n": None, "owner": {"id": None, "age": 3}, "coupon": "A"}],
    ]
    assert lake.column(CART) == expected


def test_polars_reads_nested_columns_after_evolution(lake, tmp_path):
    publish(lake.registry, uri("cart"), {"n": INTEGER})
    publish(lake.registry, uri("cart", "1-0-1"), {"n": INTEGER, "coupon": STRING})
    lake.load(contexts=contexts(entity(uri("cart"), {"n": 1})))
    lake.load(contexts=contexts(entity(uri("cart", "1-0-1"), {"n": 2, "coupon": "A"})))
    moved = lake.folder.rename(tmp_path / "plain")

    frame = pl.read_delta(str(moved / "lake/events")).sort("load_tstamp")

    fields = {"_schema_version": pl.String, "n": pl.Int64, "coupon": pl.String}
    assert frame.schema[CART] == pl.List(pl.Struct(fields))
    assert frame[CART].list.first().struct.field("coupon").to_list() == [None, "A"]


def test_a_breaking_version_gets_its_own_column_even_if_it_comes_first(lake):
    publish(lake.registry, uri("cart"), {"n": INTEGER})
    publish(lake.registry, uri("cart", "1-0-1"), {"n": STRING})
    lake.load(contexts=contexts(entity(uri("cart", "1-0-1"), {"n": "two"})))
    lake.load(contexts=contexts(entity(uri("cart"), {"n": 1})))

    recovered = f"COLUMNS('^{CART}_recovered_1_0_1_[0-9a-f]{{8}}$')"
    assert lake.column(recovered) == [[{"_schema_version": "1-0-1", "n": "two"}], None]
    assert lake.column(CART) == [None, [{"_schema_version": "1-0-0", "n": 1}]]


def test_a_schema_edited_in_place_does_not_block_the_load(lake):
    publish(lake.registry, uri("cart"), {"n": INTEGER})
    lake.load(contexts=contexts(entity(uri("cart"), {"n": 1})))
    publish(lake.registry, uri("cart"), {"n": STRING})
    lake.open().load_events([lake.line(contexts=contexts(entity(uri("cart"), {"n": "two"})))])

    assert lake.column(f"COLUMNS('^{CART}_recovered')[1].n") == [None, "two"]


@pytest.mark.parametrize(
    ("schema", "value", "stored"),
    [
        (INTEGER, 2**63, None),
        (INTEGER, 1.5, None),
        (INTEGER, "1", None),
        (INTEGER, True, None),
        (STRING, 1, None),
        (STRING, {"a": 1}, None),
        ({"type": "number"}, 10**350, None),
        ({"type": "boolean"}, "true", None),
        ({"type": "array", "items": INTEGER}, [1, "x"], [1, None]),
        ({"type": "number", "multipleOf": 0.1, "minimum": 0, "maximum": 9}, 0.25, None),
        ({"type": "string", "format": "date-time"}, "2016-12-31T23:59:60Z", None),
        (
            {"type": "string", "format": "date-time"},
            "2024-03-10T12:00:00.123456789Z",
            datetime(2024, 3, 10, 12, 0, 0, 123456, UTC),
        ),
    ],
)
def test_a_value_that_does_not_fit_is_kept_in_overflow(lake, schema, value, stored):
    publish(lake.registry, uri("cart"), {"v": schema, "id": STRING})
    odd = entity(uri("cart"), {"v": value, "id": "odd"})
    lake.load(contexts=contexts(entity(uri("cart"), {"id": "fine"}), odd))

    assert [(cart["id"], cart["v"]) for cart in lake.column(CART)[0]] == [
        ("fine", None),
        ("odd", stored),
    ]
    assert overflow(lake) == [{"contexts": [odd]}]


@pytest.mark.parametrize("data", [{"user_id": "a", "userId": "b"}, {"userId": "a", "extra": None}])
def test_colliding_and_undeclared_properties_are_kept_in_overflow(lake, data):
    publish(lake.registry, uri("login"), {"userId": STRING, "user_id": STRING})
    lake.load(unstruct_event=unstruct(uri("login"), data))

    assert lake.column("unstruct_event_com_acme_login_1") == [{"user_id": "a"}]
    assert overflow(lake) == [{"unstruct_event": entity(uri("login"), data)}]


def test_the_second_schema_with_one_column_name_goes_to_overflow(lake):
    for name in ("my_cart", "myCart"):
        publish(lake.registry, uri(name), {"n": INTEGER})
        lake.load(contexts=contexts(entity(uri(name), {"n": 1})))

    assert lake.column("len(contexts_com_acme_my_cart_1)") == [1, None]
    assert overflow(lake) == [None, {"contexts": [entity(uri("myCart"), {"n": 1})]}]


def test_unusable_schemas_and_json_go_to_overflow(lake):
    publish(lake.registry, uri("broken"), type=12345)
    entities = [entity(uri("unknown"), {"n": 1}), entity("nonsense", 2), entity(uri("broken"), 3)]
    lake.load(derived_contexts=contexts(*entities), unstruct_event="{cut off")

    assert overflow(lake) == [{"derived_contexts": entities, "unstruct_event": "{cut off"}]


def test_schemas_past_the_column_limit_go_to_overflow(lake, monkeypatch):
    monkeypatch.setattr(placement, "MAX_SCHEMA_COLUMNS", 1)
    for name in ("cart", "user"):
        publish(lake.registry, uri(name), {"n": INTEGER})
    lake.load(contexts=contexts(entity(uri("cart"), {"n": 1}), entity(uri("user"), {"n": 2})))

    assert lake.column(f"{CART}[1].n") == [1]
    assert overflow(lake) == [{"contexts": [entity(uri("user"), {"n": 2})]}]


def test_a_batch_of_many_kinds_of_event_is_written_in_narrow_parts(lake, monkeypatch):
    monkeypatch.setattr(arrival, "MOST_CELLS", 12)
    named = {"event": "unstruct", "event_vendor": "com.acme", "event_format": "jsonschema"}
    lines = []
    for n, name in enumerate("abcabc"):
        publish(lake.registry, uri(name), {"n": INTEGER, "note": STRING})
        data = unstruct(uri(name), {"n": n})
        lines.append(
            lake.line(**named, event_name=name, event_version="1-0-0", unstruct_event=data)
        )

    assert lake.loader.load_events([b"junk", lines[1], *lines]) == 6

    numbers = ", ".join(f"unstruct_event_com_acme_{name}_1.n" for name in "abc")
    stored = lake.sql(f"SELECT event_name, coalesce({numbers}), event_key FROM events ORDER BY 2")
    assert stored == [*zip("abcabc", range(6), Lines(lines).event_keys(), strict=True)]
    files = (lake.folder / "lake" / "events").rglob("part-*.parquet")
    assert [sum("com_acme" in name for name in pq.read_schema(it).names) for it in files] == [1] * 3
    assert len(set(lake.column("load_tstamp"))) == 1


def test_schemas_without_properties(lake):
    publish(lake.registry, uri("empty"), {}, additionalProperties=False)
    publish(lake.registry, uri("free"), type="object")
    lake.load(
        unstruct_event=unstruct(uri("empty"), {}),
        contexts=contexts(entity(uri("empty"), {}), entity(uri("free"), {"a": 1})),
    )

    assert lake.sql("SELECT COLUMNS('com_acme'), overflow FROM events") == [
        ([{"_schema_version": "1-0-0"}], ['{"a":1}'], None)
    ]


def test_what_nests_too_deep_for_a_table_is_kept_as_json(lake):
    schema, data = STRING, "x"
    for _ in range(35):
        schema = {"type": "object", "properties": {"a": {"type": "array", "items": schema}}}
    for _ in range(10):
        data = {"a": [data]}
    publish(lake.registry, uri("cart"), **schema)
    lake.load(contexts=contexts(entity(uri("cart"), data)))

    assert lake.column(f"{CART}[1]{'.a[1]' * 8}") == ['{"a":[{"a":["x"]}]}']


@pytest.mark.parametrize("odd", [math.nan, math.inf])
def test_an_enum_with_a_number_that_json_lacks_does_not_block_the_load(lake, odd):
    publish(lake.registry, uri("cart"), {"size": {"enum": [1, 2.5, odd]}})
    lake.load(contexts=contexts(entity(uri("cart"), {"size": 2.5})))

    assert lake.sql(f"SELECT {CART}[1].size, overflow FROM events") == [(Decimal("2.5"), None)]


def test_a_nullable_enum_that_is_no_list_makes_its_schema_unusable(lake):
    publish(lake.registry, uri("cart"), {"size": {"enum": 1, "nullable": True}})
    lake.load(contexts=contexts(sent := entity(uri("cart"), {"size": 1})))

    assert overflow(lake) == [{"contexts": [sent]}]


@pytest.mark.parametrize("text", ["[" * 3000, "1" * 5000, "{"], ids=len)
def test_a_broken_earlier_version_does_not_stop_a_later_one(lake, text):
    publish(lake.registry, uri("cart")).write_text(text)
    publish(lake.registry, uri("cart", "1-0-1"), {"n": INTEGER})
    lake.load(contexts=contexts(entity(uri("cart", "1-0-1"), {"n": 1})))

    assert lake.column(f"{CART}[1].n") == [1]
