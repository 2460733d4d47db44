"""What the linters report, and how they walk a schema."""

from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from piste.iglu.validator import HOLDS_SCHEMAS, HOLDS_SCHEMAS_BY_NAME, Schema

Steps = tuple[str | int, ...]

EVERYWHERE = (*HOLDS_SCHEMAS_BY_NAME, *HOLDS_SCHEMAS)


class Level(StrEnum):
    ERROR = "ERROR"
    WARNING = "WARNING"
    INFO = "INFO"


class Finding(NamedTuple):
    level: Level
    check: str
    pointer: str
    message: str


def pointer_to(steps: Iterable[str | int]) -> str:
    """A JSON Pointer, except that the root is `/`, as Iglu spells it."""
    return "/" + "/".join(str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def children(schema: Schema, keywords: Collection[str]) -> Iterator[tuple[Steps, Schema]]:
    """The schemas directly under these keywords."""
    for keyword, value in schema.items():
        if keyword not in keywords:
            continue
        held: list[tuple[Steps, object]]
        if isinstance(value, list):
            held = [((keyword, index), inner) for index, inner in enumerate(value)]
        elif keyword in HOLDS_SCHEMAS_BY_NAME and isinstance(value, dict):
            held = [((keyword, name), inner) for name, inner in value.items()]
        else:
            held = [((keyword,), value)]
        yield from ((steps, inner) for steps, inner in held if isinstance(inner, dict))


def walk(
    schema: Schema, keywords: Collection[str] = EVERYWHERE, at: Steps = ()
) -> Iterator[tuple[Steps, Schema]]:
    """A schema, then every schema within it."""
    yield at, schema
    for steps, inner in children(schema, keywords):
        yield from walk(inner, keywords, at + steps)


def types_of(schema: Schema) -> set[str]:
    """The types that a valid schema states. Empty means any."""
    stated = schema.get("type", [])
    return {stated} if isinstance(stated, str) else set(stated)
