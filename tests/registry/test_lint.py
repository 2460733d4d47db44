import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from piste.iglu import columns
from piste.iglu.diff import Bump, diff
from piste.iglu.findings import Level
from piste.iglu.lint import is_sound, lint
from piste.iglu.validator import Validator
from support.registry import document

TEXT = {"type": "string"}
CLOSED = {"additionalProperties": False}


def found(schema, **keywords):
    findings = lint(document(properties={"a": schema}, **keywords))
    return {(it.level, it.check, it.pointer.removeprefix("/properties/a")) for it in findings}


def errors(schema, **keywords):
    return {finding[1:] for finding in found(schema, **keywords) if finding[0] is Level.ERROR}


@pytest.mark.parametrize(
    ("schema", "check", "pointer"),
    [
        ({"required": []}, "syntax", "/required"),
        ({"items": {"type": "text"}}, "syntax", "/items/type"),
        ({"properties": {"x/y": 1}}, "syntax", "/properties/x~1y"),
        ({"minimum": 2, "maximum": 1}, "numericMinimumMaximum", ""),
        ({"minLength": 2, "maxLength": 1}, "stringMinMaxLength", ""),
        ({"oneOf": [{"minItems": 2, "maxItems": 1}]}, "arrayMinMaxItems", "/oneOf/0"),
        ({"type": "string", "minimum": 1}, "numericProperties", ""),
        ({"type": "integer", "maxLength": 1}, "stringProperties", ""),
        ({"type": "object", "items": {}}, "arrayProperties", ""),
        ({"type": "array", "properties": {}}, "objectProperties", ""),
        ({"required": ["x"], **CLOSED}, "requiredPropertiesExist", ""),
        ({"not": {"pattern": "["}}, "regex", "/not/pattern"),
        ({"patternProperties": {"(": {}}}, "regex", "/patternProperties/("),
        ({"patternProperties": {"(?=a)": {}}}, "backtrackingName", "/patternProperties/(?=a)"),
        ({"$ref": "iglu:com.acme/other/jsonschema/1-0-0"}, "ref", "/$ref"),
        ({"$ref": "other.json"}, "ref", "/$ref"),
        ({"$ref": "#/type"}, "ref", "/$ref"),
        ({"$ref": 1}, "ref", "/$ref"),
        ({"allOf": [{"$ref": "#/properties/a"}]}, "ref", "/allOf/0/$ref"),
        ({"$ref": "https://schemas.invalid/a"}, "remoteRef", "/$ref"),
    ],
)
def test_errors_point_at_the_fault(schema, check, pointer):
    assert errors(schema) == {(check, pointer)}


@pytest.mark.parametrize(
    ("schema", "label", "cure"),
    [
        ({"required": True}, {}, "list the required names beside properties"),
        ({"minimum": 0, "exclusiveMinimum": 0}, {}, "in draft 4 it is true"),
        ({"type": ["string", None]}, {}, 'write "null"'),
        ({}, {"version": "1.0.0"}, 'a version such as "1-0-0"'),
        ({}, {"version": "0-0-1"}, "the first version"),
        ({}, {"name": "my event"}, 'a name such as "add_item", with no spaces'),
        ({}, {"vendor": None}, "needs a vendor"),
        ({}, {"title": "Click"}, "holds only vendor"),
    ],
)
def test_a_newcomers_mistake_has_its_cure(schema, label, cure):
    written = document(properties={"a": schema})
    written["self"] |= label
    assert cure in lint(written)[0].message


@pytest.mark.parametrize(
    "schema",
    [
        {"maxLength": 1, "minimum": 1},
        {"type": ["string", "null"], "maxLength": 1, "pattern": "^(?!x)"},
        {"$ref": "#"},
        {"$ref": "#/definitions/x~1y"},
        {"$ref": "#named"},
        {"$ref": "http://json-schema.org/draft-04/schema#"},
        {"enum": [{"$ref": "data", "pattern": "("}]},
        {"properties": {"$ref": {}, "pattern": {}}},
        {"required": ["x"], "patternProperties": {"x": {}}, **CLOSED},
    ],
)
def test_valid_schemas_have_no_errors(schema):
    assert not errors(schema, definitions={"x/y": {"id": "#named"}})


@pytest.mark.parametrize(
    ("bad", "good", "check"),
    [
        ({"type": "number"}, {"type": "number", "minimum": 0, "maximum": 1}, "numericMinMax"),
        (TEXT, TEXT | {"format": "uuid"}, "stringLength"),
        (TEXT | {"maxLength": 65_536}, TEXT | {"maxLength": 65_535}, "stringMaxLengthRange"),
        ({"format": "colour"}, {"format": "date"}, "unknownFormats"),
        ({"properties": {"a-b": {}}}, {"properties": {"a_b": {}}}, "bqDisallowedCharacters"),
        ({"properties": {"1a": {}}}, {"properties": {"a1": {}}}, "bqIllegalStart"),
        ({"maxlength": 1}, {"maxLength": 1}, "unknownKeyword"),
        ({}, {"description": "x"}, "description"),
        (
            {"required": ["x"], "properties": {"y": TEXT}},
            {"required": ["x"], "properties": {"y": {"enum": [None]}}},
            "optionalNull",
        ),
    ],
)
def test_advice(bad, good, check):
    assert (check, "") in {finding[1:] for finding in found(bad)} - errors(bad)
    assert (check, "") not in {finding[1:] for finding in found(good)}


@pytest.mark.parametrize(
    ("inner", "faults"),
    [
        ({"pattern": "^a+$"}, set()),
        ({"pattern": "("}, {("regex", "/shared/x/items/pattern")}),
        ({"pattern": "(?=.*x)y"}, {("backtrackingRef", "/shared/x/items/pattern")}),
        ({"$ref": "#/shared/x/items"}, {("ref", "/shared/x/items/$ref")}),
        ({"$ref": "https://schemas.invalid/a"}, {("remoteRef", "/shared/x/items/$ref")}),
        ({"type": 12345}, {("ref", "/$ref")}),
    ],
)
def test_a_schema_is_checked_wherever_a_ref_finds_it(inner, faults):
    assert errors({"$ref": "#/shared/x"}, shared={"x": {"items": inner}}) == faults


def test_schemas_that_would_take_exponential_time_are_refused():
    doubling = {str(n): {"allOf": [{"$ref": f"#/definitions/{n + 1}"}] * 2} for n in range(60)}
    assert errors({"$ref": "#/definitions/0"}, definitions=doubling | {"60": {}}) == {
        ("ref", "/$ref")
    }
    nested = {}
    for _ in range(12):
        nested = {"type": "object", "properties": {"a": nested}, "oneOf": [{}] * 10}
    assert errors(nested) == {("complexity", "/")}


NAMES = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 2.5, "", "a", "abc", "#", "(", "string", "object"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)
KEYWORDS = st.sampled_from(
    [
        *("type", "enum", "format", "pattern", "$ref", "id", "minimum", "multipleOf", "required"),
        *("items", "properties", "patternProperties", "oneOf", "not", "dependencies", "nullable"),
    ]
)
ANYTHING = st.recursive(
    st.dictionaries(KEYWORDS, VALUES, max_size=2),
    lambda inner: st.dictionaries(
        KEYWORDS, inner | st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner), max_size=2
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(ANYTHING)
def test_whatever_passes_can_be_used_by_enrich_and_the_loader(body):
    schema = document(properties={"a": body})
    if all(finding.level is not Level.ERROR for finding in lint(schema)):
        Validator(schema).reports({"a": {"a": "a"}})
        columns.column_type(schema)
        assert not diff(schema, json.loads(json.dumps(schema)))


@pytest.mark.parametrize(
    ("old", "new", "bump"),
    [
        ({"properties": {"a": TEXT}, **CLOSED}, {"properties": {"a": TEXT, "b": TEXT}}, 1),
        ({"properties": {"a": TEXT}}, {"properties": {"a": TEXT, "b": TEXT}}, 2),
        (CLOSED, {"properties": {"a": TEXT}, "required": ["a"], **CLOSED}, 3),
        ({"properties": {"a": TEXT}}, {"properties": {"a": TEXT}, "required": ["a"]}, 2),
        ({"properties": {"a": TEXT}}, {"properties": {"a": {"type": ["string", "null"]}}}, 1),
        ({"properties": {"a": {"type": "integer"}}}, {"properties": {"a": {"type": "number"}}}, 3),
        ({"properties": {"a": {"maxLength": 5}}}, {"properties": {"a": {"maxLength": 9}}}, 1),
        ({"properties": {"a": {"maxLength": 9}}}, {"properties": {"a": {"maxLength": 5}}}, 2),
        ({"properties": {"a": {"enum": ["x"]}}}, {"properties": {"a": {"enum": ["y", "x"]}}}, 1),
        ({}, {"description": "x"}, 1),
    ],
)
def test_the_bump_that_a_change_needs(old, new, bump):
    assert max(change.bump for change in diff(document() | old, document() | new)) is Bump(bump)


FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["string", "integer", ["string", "null"], "number"]),
        "maxLength": st.integers(0, 3),
        "minimum": st.integers(0, 2),
        "enum": st.sampled_from([["a"], ["a", 1]]),
    },
)
OBJECTS = st.fixed_dictionaries(
    {"properties": st.dictionaries(NAMES, FIELDS)},
    optional={
        "required": st.lists(NAMES, min_size=1, unique=True),
        "additionalProperties": st.booleans() | FIELDS,
    },
)
SAMPLES = [None, 0, 1, 2.5, "", "a", "abcd"]
INSTANCES = [{}, *({name: x} for name in "abc" for x in SAMPLES)]
INSTANCES += [{"a": x, "b": y} for x in SAMPLES for y in SAMPLES]


@settings(max_examples=300)
@given(OBJECTS, OBJECTS, st.sampled_from(["properties", "required", "additionalProperties"]))
def test_an_addition_never_refuses_earlier_data(old, other, keyword):
    new = {name: value for name, value in old.items() if name != keyword}
    new |= {keyword: other[keyword]} if keyword in other else {}
    assert is_sound(new)
    if all(change.bump is Bump.ADDITION for change in diff(old, new)):
        assert all(map(Validator(new).is_valid, filter(Validator(old).is_valid, INSTANCES)))
