import json

import pytest

from piste.iglu.validator import InvalidSchemaError, Validator
from piste.model import jsontext

# Where Snowplow departs from the suite, or has no say.
NOT_FOLLOWED = {"refRemote.json"}


def accepts(schema, text):
    return Validator(schema).is_valid(jsontext.decode(text.encode()))


def test_the_draft_4_suite(shared):
    wrong, checked = [], 0
    for file in sorted((shared / "data/json-schema-draft4").rglob("*.json")):
        if "remotes" in file.parts or file.name in NOT_FOLLOWED:
            continue
        exact = jsontext.decode(file.read_bytes(), deep=True)
        for group, exact_group in zip(json.loads(file.read_bytes()), exact, strict=True):
            validator = Validator(group["schema"])
            for case in exact_group["tests"]:
                checked += 1
                valid = validator.is_valid(case["data"])
                if valid != case["valid"] or valid == bool(validator.reports(case["data"])):
                    wrong.append(f"{file.name}: {group['description']}: {case['description']}")

    assert wrong == []
    assert checked > 800


def test_every_valid_schema_on_iglu_central_compiles(shared):
    refused = []
    for file in (shared / "data/iglu-central/schemas").glob("*/*/jsonschema/*"):
        try:
            Validator(json.loads(file.read_bytes()))
        except InvalidSchemaError as error:
            refused.append(f"{'/'.join(file.parts[-4:])}: {error}")

    assert refused == []


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "integer"}, "123456789012345678901234567890", "1.0"),
        ({"multipleOf": 0.01}, "19.99", "19.991"),
        ({"enum": [1]}, "1.0", "true"),
        ({"maxLength": 1}, '"😀"', '"ab"'),
        ({"type": "string", "nullable": True}, "null", "1"),
        ({"const": 1, "type": "integer"}, "2", "null"),
        ({"format": "uuid"}, '"0B9C1F3E-5a47-4d2b-9e61-7c8d2a4f6b10"', '"0b9c1f3e"'),
        ({"format": "date-time"}, '"2024-03-10 12:00:00+01:00"', '"2024-03-10T12:00:00"'),
        ({"$defs": {"a": {"format": "uuid"}}, "$ref": "#/$defs/a"}, "1", '"x"'),
        ({"patternProperties": {"(?i)^[\\w-.]A$": {"type": "null"}}}, '{"!a": 1}', '{"-a": 1}'),
        ({"format": "date"}, '"2024-02-29"', '"2023-02-29"'),
        ({"format": "uri"}, '"https://example.com/a"', '"example.com/a"'),
        ({"format": "ipv4"}, '"192.0.2.1"', '"192.0.2.01"'),
        ({"properties": {"format": {"format": "uuid"}}}, '{"format": 1}', '{"format": "x"}'),
    ],
)
def test_snowplows_dialect(schema, valid, invalid):
    assert (accepts(schema, valid), accepts(schema, invalid)) == (True, False)


def test_a_remote_reference_is_not_fetched_and_allows_anything(registry):
    registry.schemas["/a"] = {"type": "string"}

    assert accepts({"$ref": f"{registry.url}/a#/definitions/b"}, "1")
    assert registry.requests == []


def test_a_file_reference_is_never_opened(tmp_path):
    (tmp_path / "a.json").write_text("{}")

    with pytest.raises(InvalidSchemaError):
        Validator({"$ref": (tmp_path / "a.json").as_uri()})


def test_reports_name_the_field_and_leave_out_its_value():
    item = {
        "properties": {
            "id": {"format": "uuid"},
            "n": {"type": "string"},
            "s": {"maxLength": 3},
            "e": {"enum": ["a", None]},
        },
        "required": ["must"],
        "additionalProperties": False,
    }
    data = [{"id": "secret", "n": 1, "s": "secret", "e": "secret", "extra": "secret"}]

    assert sorted(report["message"] for report in Validator({"items": item}).reports(data)) == [
        "$[0].e: does not have a value in the enumeration [a, null]",
        "$[0].extra: is not defined in the schema"
        " and the schema does not allow additional properties",
        "$[0].id: is not a valid uuid",
        "$[0].must: is missing but it is required",
        "$[0].n: integer found, string expected",
        "$[0].s: may only be 3 characters long",
    ]


def test_a_deep_value_under_a_recursive_schema_gets_one_report():
    branch = {"properties": {"a": {"$ref": "#"}}}
    data = json.loads('{"a":' * 38 + "1" + "}" * 38)

    assert len(Validator({"type": "object", "allOf": [branch, branch]}).reports(data)) == 1


def test_a_wrong_date_time_is_reported_as_one():
    (report,) = Validator({"format": "date-time"}).reports("soon")

    assert (report["keyword"], report["message"]) == ("format", "$: is not a valid date-time")


def test_a_date_time_may_have_a_space_wherever_a_ref_leads():
    schema = {"$ref": "#/components/at", "components": {"at": {"format": "date-time"}}}

    assert Validator(schema).is_valid("2024-01-01 00:00:00Z")
    assert not Validator(schema).is_valid("2024-01-01")
