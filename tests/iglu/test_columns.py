import json

import pytest

from piste.iglu.builtin import SCHEMAS
from piste.iglu.columns import (
    Array,
    BreakingChangeError,
    Fixed,
    Scalar,
    column_type,
    field_name,
    merge,
    merge_versions,
)
from piste.lake.values import Converter, arrow_type
from piste.model.schema_key import SchemaKey


def record(**types):
    return column_type({"type": "object", "properties": {n: {"type": t} for n, t in types.items()}})


def test_names():
    key = SchemaKey("com.my-co", "myHTTPEvent-Name", "jsonschema", 2, 0, 1)
    names = ["myHTTPCode", "2fa", "a.b c", "user_ID", "größe", ""]

    assert key.column_suffix == "com_my_co_my_httpevent_name_2"
    assert [*map(field_name, names)] == ["my_http_code", "_2fa", "a_b_c", "user_id", "gr__e", "_"]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": ["string", "null"], "format": "date-time"}, Scalar.TIMESTAMP),
        ({"type": "integer", "minimum": 0}, Scalar.INT64),
        ({"type": "integer", "minimum": 0, "maximum": 2**31 - 1}, Scalar.INT32),
        ({"type": "integer", "minimum": 0, "maximum": 2**31}, Scalar.INT64),
        ({"type": "integer", "minimum": 0, "maximum": 2**64}, Fixed(38, 0)),
        ({"type": "number", "multipleOf": 1}, Scalar.INT64),
        ({"type": "number", "multipleOf": 0.01}, Scalar.DOUBLE),
        ({"type": "number", "multipleOf": 0.01, "minimum": -9999999, "maximum": 1}, Fixed(9, 2)),
        ({"type": "number", "multipleOf": 0.01, "minimum": 0, "maximum": 1e7}, Fixed(18, 2)),
        ({"type": "number", "multipleOf": 0.01, "minimum": 0, "maximum": 1e40}, Scalar.DOUBLE),
        ({"type": ["integer", "number"]}, Scalar.DOUBLE),
        ({"enum": [1, 2, None]}, Scalar.INT32),
        ({"enum": [1, 2.5]}, Fixed(9, 1)),
        ({"enum": ["a", None]}, Scalar.STRING),
        ({"enum": ["a", 1]}, Scalar.JSON),
        ({"type": ["string", "integer"]}, Scalar.JSON),
        ({"type": "object"}, Scalar.JSON),
        ({"$ref": "#/definitions/a"}, Scalar.JSON),
        ({"type": "array"}, Array(Scalar.JSON)),
        (
            {"type": "array", "items": [{"type": "integer"}, {"type": "number"}]},
            Array(Scalar.DOUBLE),
        ),
        ({"oneOf": [{"type": "null"}, {"type": "boolean"}]}, Scalar.BOOLEAN),
        (
            {
                "type": "object",
                "properties": {"a": {"type": "string"}},
                "anyOf": [{"required": ["a"]}, {"properties": {"b": {"type": "boolean"}}}],
            },
            record(a="string", b="boolean"),
        ),
    ],
)
def test_types(schema, expected):
    assert column_type(schema) == expected


def test_versions_merge_in_order_and_skip_one_that_breaks():
    versions = [record(b="string"), record(b="integer", c="string"), record(a="boolean")]

    assert list(merge_versions(versions).fields) == ["b", "a"]
    with pytest.raises(BreakingChangeError, match=r"\$\.b changes from string to int64"):
        merge(*versions[:2])


@pytest.mark.parametrize("uri", SCHEMAS)
def test_a_built_in_schema_has_the_lake_column_of_its_twin(uri, shared):
    twin = json.loads(
        (shared / "data/iglu-central/schemas" / uri.removeprefix("iglu:")).read_bytes()
    )

    assert arrow_type(column_type(SCHEMAS[uri])) == arrow_type(column_type(twin))


def test_every_schema_on_iglu_central_gives_a_column_that_can_be_filled(shared):
    for file in (shared / "data/iglu-central/schemas").glob("*/*/jsonschema/*"):
        column = column_type(json.loads(file.read_bytes()))
        values, _ = Converter(column).convert([b"{}", b"null", b"[1]"])

        assert (len(values), values.type) == (3, arrow_type(column)), file
