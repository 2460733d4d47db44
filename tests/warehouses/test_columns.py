"""What each warehouse cannot hold as the lake has it."""

import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from piste.errors import PisteError
from piste.lake.sql import open_duckdb
from piste.lake.table import TIMESTAMP
from piste.warehouses import redshift_columns
from piste.warehouses.checksum import Checksum

LONG = "é" * 32_768
DB = open_duckdb()
SHAPE = pa.schema(
    {
        "a": pa.string(),
        "b": pa.string(),
        "c": pa.list_(pa.struct({"x": pa.int64(), "y": pa.list_(pa.string())})),
    }
)


def rows_of(texts):
    texts = st.none() | st.sampled_from(texts)
    item = st.fixed_dictionaries(
        {"x": st.none() | st.integers(0, 1), "y": st.none() | st.lists(texts, max_size=2)}
    )
    items = st.none() | st.lists(st.none() | item, max_size=2)
    return st.lists(st.fixed_dictionaries({"a": texts, "b": texts, "c": items}), max_size=4)


def checksum(*batches):
    return checksum_of(json.dumps(batches))


@cache
def checksum_of(batches):
    total = Checksum(DB)
    for rows in json.loads(batches):
        total.add(pa.Table.from_pylist(rows, SHAPE))
    return str(total)


@given(rows_of(["", "p", "q"]), st.data())
def test_a_checksum_changes_with_any_value_and_not_with_order(rows, data):
    rows = [row | {"a": row["a"] or "p"} for row in rows]
    assert checksum(rows) == checksum(rows[:0:-1], rows[:1])
    others = data.draw(rows_of(["", "p", "q"]).filter(bool))
    for row, other in zip(rows, others, strict=False):
        for changed in (row | {"c": other["c"]}, row | {"a": row["b"], "b": row["a"]}):
            assert (checksum([row]) == checksum([changed])) == (row == changed)
    assert not rows or checksum(rows) != checksum(rows, rows[:1], rows[:1])


@given(rows_of(["short", LONG]))
def test_long_text_is_found_and_cut_at_any_depth(rows):
    values = pa.array(rows, pa.struct(SHAPE))[1:]
    texts = [json.dumps(row, ensure_ascii=False) for row in rows[1:]]

    assert redshift_columns.too_long(values).to_pylist() == [LONG in text for text in texts]
    sizes = redshift_columns.sizes(values).to_pylist()
    compact = (json.dumps(row, ensure_ascii=False, separators=",:").encode() for row in rows[1:])
    assert all(0 <= size + 1 - len(text) < 2000 for size, text in zip(sizes, compact, strict=True))
    cut = [json.loads(text.replace(LONG, LONG[:-1])) for text in texts]
    assert redshift_columns.convert(values).to_pylist() == cut


def test_every_type_of_the_lake_arrives(site):
    site.append(
        "kinds",
        flag=[True, None],
        small=pa.array([-(2**31), None], pa.int32()),
        large=[2**63 - 1, None],
        ratio=[0.1, None],
        money=pa.array([Decimal("19.99"), None], pa.decimal128(18, 2)),
        fine=pa.array([Decimal("0.000000000001"), None], pa.decimal128(20, 12)),
        day=[date(1900, 1, 1), None],
        time=pa.array([datetime(2024, 3, 1, 1, 2, 3, 456789, UTC), None], TIMESTAMP),
        language=["", None],
    )
    site.export("kinds")
    site.assert_equal("kinds")


def test_redshift_sizes_text_in_bytes_and_widens_it(redshift):
    redshift.append("texts", ("day",), text=["é" * 200], day=[date(2024, 3, 1)], tags=[["a"]])
    redshift.export("texts")
    redshift.append("texts", ("day",), text=["😀" * 16_383 + "abc"], day=[date(2024, 3, 2)])
    redshift.export("texts")

    redshift.assert_equal("texts")
    assert [step for step in redshift.warehouse.steps if 'TABLE "public"."texts"' in step] == [
        'CREATE TABLE "public"."texts" (\n  "text" VARCHAR(1024) ENCODE ZSTD,\n'
        '  "day" DATE ENCODE RAW,\n  "tags" SUPER ENCODE ZSTD\n) SORTKEY ("day")',
        'ALTER TABLE "public"."texts" ALTER COLUMN "text" TYPE VARCHAR(65535)',
    ]


def test_redshift_names_the_view_that_stops_a_column_growing(redshift):
    redshift.append("texts", text=["a"])
    redshift.export("texts")
    redshift.warehouse.run("CREATE VIEW mine AS SELECT text FROM texts")
    redshift.append("texts", text=["a" * 300])

    with pytest.raises(PisteError, match=r"view mine.*WITH NO SCHEMA BINDING"):
        redshift.export("texts")


def test_redshift_reports_long_text_until_told_to_cut_it(redshift):
    tags = [None, [{"name": "a"}, {"name": LONG}], None, None]
    redshift.append("texts", n=[1, 2, 3, 4], text=[LONG, "b", "c", "d"], tags=tags)

    result = redshift.run("texts")
    assert result.exit_code == 1
    for line in ("found in text: 1.", "found in tags: 1.", "2 rows are left out", "--cut"):
        assert line in result.stdout
    again = redshift.export("texts")
    assert (again.rows, again.left_out) == (0, 2)

    redshift.delta("texts").delete("n = 4")  # The long rows do not hold up an erasure.
    redshift.export("texts")
    assert [row["n"] for row in redshift.warehouse.rows("texts")] == [3]

    report = redshift.export("texts", cut=True)
    assert (report.rows, report.left_out) == (3, 0)
    assert "Values past 65,535 bytes cut in text: 1." in str(report)
    rows = {row["n"]: row for row in redshift.warehouse.rows("texts")}
    assert rows[1]["text"] == rows[2]["tags"][1]["name"] == LONG[:-1]


def test_a_row_too_large_for_redshift_is_reported_and_holds_up_no_other(redshift):
    redshift.append("wide", n=[1, 2, 3], tags=[["x" * 60_000] * 70, ["x" * 60_000] * 60, None])

    result = redshift.run("wide", "--cut")
    assert result.exit_code == 1
    assert "Rows past 4 MB found: 1." in result.stdout
    again = redshift.export("wide", cut=True)
    assert (again.rows, again.left_out) == (0, 1)

    redshift.delta("wide").delete("n = 3")
    redshift.export("wide")
    assert [row["n"] for row in redshift.warehouse.rows("wide")] == [2]


def test_redshift_gets_nested_times_as_text(redshift):
    when = pa.array([{"at": datetime(2024, 3, 1, 12)}], pa.struct({"at": TIMESTAMP}))
    redshift.append("times", when=when)
    redshift.export("times")

    assert redshift.warehouse.rows("times") == [{"when": {"at": "2024-03-01 12:00:00.000000Z"}}]


def test_a_table_past_the_column_limit_is_refused(site):
    names = [f"c{n}" for n in range(1601 if site.kind == "redshift" else 10_000)]
    columns = {name: [1] for name in names}
    site.append(
        "wide", **columns if site.kind == "redshift" else {"all": [dict.fromkeys(names, 1)]}
    )

    with pytest.raises(
        PisteError, match=r"would have (1,601|10,001) columns.* takes (1,600|10,000)"
    ):
        site.export("wide")


def test_names_that_a_warehouse_refuses_get_stand_ins_of_their_own(site):
    names = ['say"`hi', "a-b", "xmin", "_table_", "a_b", "1st"]
    long = ["x" * 300 + "a", "x" * 300 + "b"]
    if site.kind == "bigquery":
        names += long
    else:  # PostgreSQL's own limit is 63 bytes.
        assert [len(name) for name in set(map(redshift_columns.column_name, long))] == [127, 127]
    for _ in range(2):
        site.append("names", **{name: [n] for n, name in enumerate(names)})
        site.export("names")

    first, second = site.warehouse.rows("names")
    assert list(first.values()) == list(second.values()) == list(range(len(names)))
    assert first["a_b"] == 4


def test_bigquery_gets_arrays_and_times_that_it_can_hold(bigquery):
    deep = 1
    for _ in range(16):
        deep = {"d": deep}
    never = pa.array([-63_000_000_000 * 10**6], TIMESTAMP)
    bigquery.append("odd", grid=[[[1, None], None, []]], deep=[deep], never=never, n=[1])

    assert bigquery.export("odd").changed == {
        "Null items dropped from the arrays of grid": 1,
        "Null items dropped from the arrays of grid.items": 1,
        "Times outside the years 1 to 9999 made null in never": 1,
    }
    (row,) = bigquery.warehouse.rows("odd")
    assert (row["grid"], row["never"]) == ([{"items": [1]}, {"items": []}], None)
    for _ in range(15):
        row["deep"] = row["deep"]["d"]
    assert row["deep"] == '{"d": 1}'


def test_bigquery_partitions_by_day_and_keeps_users_descriptions(bigquery):
    bigquery.append("days", ("day",), day=[date(2024, 3, 1)], s=[{"a": 1}])
    bigquery.export("days")
    table = bigquery.warehouse.tables["days"]
    table["schema"]["fields"][1]["fields"][0]["description"] = "Ours"
    large = random.Random(1).randbytes(3_000_000).hex()  # Past the size of a one-request upload.
    bigquery.append("days", ("day",), day=[date(2024, 3, 2)], s=[{"b": large, "a": 2}])
    bigquery.export("days")

    bigquery.assert_equal("days")
    assert table["timePartitioning"] == {"type": "DAY", "field": "day"}
    assert table["schema"]["fields"][1]["fields"][0]["description"] == "Ours"
    assert any(step.startswith("PUT") for step in bigquery.warehouse.steps)
