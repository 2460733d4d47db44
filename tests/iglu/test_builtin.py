"""The built-in schemas must be interchangeable with their twins on Iglu Central."""

import json
from pathlib import Path
from typing import Any

import pytest

from piste.iglu.builtin import SCHEMAS

FAMILIES = sorted({uri.rpartition("/")[0] for uri in SCHEMAS})

ANNOTATIONS = {"description", "title"}
UNORDERED = {"type", "required", "enum"}
# The keys under these keywords are names, so "description" there is not an annotation.
BY_NAME = {"properties", "patternProperties", "definitions", "dependencies"}


def constraints(schema: Any) -> Any:
    """Drop what cannot affect validation: annotations, and the order of sets."""
    if isinstance(schema, list):
        return [constraints(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in BY_NAME:
            kept[keyword] = {name: constraints(field) for name, field in value.items()}
        elif keyword in UNORDERED and isinstance(value, list):
            kept[keyword] = sorted(value, key=json.dumps)
        elif keyword not in ANNOTATIONS:
            kept[keyword] = constraints(value)
    return kept


def twin(shared: Path, uri: str) -> Path:
    return shared / "data/iglu-central/schemas" / uri.removeprefix("iglu:")


def parse(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("-"))


def versions(family: str) -> list[tuple[int, ...]]:
    prefix = f"{family}/"
    return sorted(parse(uri.removeprefix(prefix)) for uri in SCHEMAS if uri.startswith(prefix))


@pytest.mark.parametrize("uri", SCHEMAS)
def test_constraints_match_iglu_central(uri: str, shared: Path) -> None:
    published = json.loads(twin(shared, uri).read_bytes())

    assert constraints(SCHEMAS[uri]) == constraints(published)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_published_version_is_built_in(family: str, shared: Path) -> None:
    published = sorted(parse(path.name) for path in twin(shared, family).iterdir())

    assert versions(family) == published


@pytest.mark.parametrize("family", FAMILIES)
def test_versions_have_no_gap(family: str) -> None:
    allowed = {(1, 0, 0)}
    for model, revision, addition in versions(family):
        assert (model, revision, addition) in allowed
        allowed = {(model, revision, addition + 1), (model, revision + 1, 0), (model + 1, 0, 0)}


def test_every_schema_is_described_json_that_names_its_own_uri() -> None:
    for uri, schema in SCHEMAS.items():
        assert uri == "iglu:{vendor}/{name}/{format}/{version}".format(**schema["self"])
        assert schema["description"]
        assert json.loads(json.dumps(schema)) == schema


def test_comparison_keeps_a_field_named_description() -> None:
    schema = {"title": "a", "properties": {"description": {"description": "b", "maxLength": 1}}}

    assert constraints(schema) == {"properties": {"description": {"maxLength": 1}}}
