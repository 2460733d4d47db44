"""The selection language: `app_id, txn_id long, context.data.genre AS genre`."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from types import EllipsisType

import pyarrow as pa

from piste.errors import PisteError, suggestion
from piste.lake import casts
from piste.lake.atomic import TYPES
from piste.model.event import FIELDS, Kind

GEO_LOCATION = "geo_location"
ALIASES = {"context": "contexts", "refr_device_tstamp": "refr_dvce_tstamp"}
TYPE_NAMES = {
    "string": pa.string(),
    "int": pa.int32(),
    "long": pa.int64(),
    "double": pa.float64(),
    "decimal": casts.MONEY,
    "bool": pa.bool_(),
    "DateTime": casts.INSTANT,
}
_SQL_TYPE_NAMES = {
    "text": "string",
    "varchar": "string",
    "integer": "int",
    "bigint": "long",
    "float": "double",
    "boolean": "bool",
    "timestamp": "DateTime",
}
_SPELLINGS = {name.lower(): name for name in TYPE_NAMES} | _SQL_TYPE_NAMES
_ALSO_READ_AS = {
    Kind.INTEGER: ("int", "long", "double"),
    Kind.FLOAT: ("double",),
    Kind.DECIMAL: ("double", "decimal"),
    Kind.MONEY: ("decimal", "double"),
    Kind.BOOLEAN: ("bool",),
    Kind.TIME: ("DateTime",),
}

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_STEP = re.compile(rf"\.([\w$@-]+|{_QUOTED})|\[(\*|-?[0-9]{{1,9}}|{_QUOTED})\]")
_ITEM = re.compile(
    rf"(?P<source>(?P<root>\w[\w-]*)(?P<steps>(?:{_STEP.pattern})*))"
    r"(?:\s+(?!as\b)(?P<type>\w+)\??)?"
    rf"(?:\s+as\s+(?P<name>\w+|{_QUOTED})(?:\s+(?P<late_type>\w+)\??)?)?",
    re.IGNORECASE,
)
_SCHEMA_COLUMN = re.compile(r"(contexts|unstruct_event)_\w+_\w+_[1-9]\d*", re.ASCII)

Step = str | int | EllipsisType
"""A key, a position in a list, or `...` for all of a list."""


@dataclass(frozen=True)
class Path:
    """A way into the self-describing values of an event."""

    fields: tuple[str, ...]
    schema_column: str | None
    """Only values of this schema."""
    which: int | EllipsisType | None
    """One of the values, all of them, or with None the first that has what `steps` lead to."""
    part: str
    """`data` or `schema`."""
    steps: tuple[Step, ...]

    @property
    def gives_list(self) -> bool:
        return self.which is ... or ... in self.steps


@dataclass(frozen=True)
class Item:
    name: str
    source: str | Path
    """A path, or the name of a field, of a schema's column or of `geo_location`."""
    type: pa.DataType
    """If a path gives a list, the type of its items."""


class _MistakeError(Exception):
    pass


def parse(selection: str | Iterable[str]) -> list[Item]:
    """Raises one `PisteError` that lists every mistake."""
    items: list[Item] = []
    mistakes: list[str] = []
    for text in _split(selection if isinstance(selection, str) else ",".join(selection)):
        try:
            items += map(field_item, FIELDS) if text == "*" else [_item(text)]
        except _MistakeError as error:
            mistakes += (f"{text}: {mistake}" for mistake in error.args)
    mistakes += (
        f"{name}: {count} columns have this name. Rename one with AS."
        for name, count in Counter(item.name.lower() for item in items).items()
        if count > 1
    )
    if mistakes:
        raise PisteError("\n  ".join(["The selection cannot be read:", *mistakes]))
    if not items:
        raise PisteError("The selection is empty. Name columns, as in: app_id, context.data.genre")
    return items


def field_item(name: str) -> Item:
    return Item(name, name, TYPES.get(FIELDS[name].kind, pa.string()))


def fields_of(schema_column: str) -> tuple[str, ...]:
    is_entity = schema_column.startswith("contexts")
    return ("contexts", "derived_contexts") if is_entity else ("unstruct_event",)


def spell(step: Step) -> str:
    """A step as a selection writes it."""
    if not isinstance(step, str):
        return f"[{'*' if step is ... else step}]"
    return f".{step if re.fullmatch(r'[A-Za-z0-9_$@-]+', step) else json.dumps(step)}"


def _split(selection: str) -> Iterator[str]:
    return filter(None, map(str.strip, re.findall(rf"(?:{_QUOTED}|[^,])+", selection)))


def _item(text: str) -> Item:
    match = _ITEM.fullmatch(text)
    if not match or (match["type"] and match["late_type"]):
        raise _MistakeError(
            "write COLUMN [TYPE] [AS NAME], with commas between columns, "
            'as in: context.data."a key"[0] long AS first'
        )
    mistakes: list[str] = []
    source: str | Path = ""
    try:
        steps = [_step(*found) for found in _STEP.findall(match["steps"])]
        source = _source(match["root"], steps)
    except _MistakeError as error:
        mistakes += error.args

    is_field = isinstance(source, str) and source in FIELDS
    to = field_item(str(source)).type if is_field else pa.string()
    if written := match["type"] or match["late_type"]:
        allowed = list(TYPE_NAMES)
        if source and isinstance(source, str):
            allowed = [*(_ALSO_READ_AS.get(FIELDS[source].kind, ()) if is_field else ()), "string"]
        if (type_name := _SPELLINGS.get(written.lower())) is None:
            mistakes.append(f"{written} is not a type. {suggestion(written, allowed)}")
        elif type_name not in allowed:
            mistakes.append(f"this cannot be read as {written}. Use {' or '.join(allowed)}.")
        else:
            to = TYPE_NAMES[type_name]
    if mistakes:
        raise _MistakeError(*mistakes)
    return Item(_unquote(match["name"] or "") or match["source"], source, to)


def _step(key: str, index: str) -> Step:
    if key or index.startswith('"'):
        return _unquote(key or index)
    return ... if index == "*" else int(index)


def _unquote(text: str) -> str:
    try:
        return str(json.loads(text)).encode().decode() if text.startswith('"') else text
    except ValueError:
        raise _MistakeError(f"{text} is not a JSON string. Write a backslash twice.") from None


def _source(written: str, steps: list[Step]) -> str | Path:
    # The Python Analytics SDK keeps hyphens in a schema's column name.
    root = written.lower().replace("-", "_")
    root = ALIASES.get(root, root)
    is_schema = bool(_SCHEMA_COLUMN.fullmatch(root))
    if not (is_schema or root in FIELDS or root == GEO_LOCATION):
        raise _MistakeError(f"there is no column {written}. {_nearest_column(root)}")
    if not steps:
        return root
    if not is_schema and (root not in FIELDS or FIELDS[root].kind is not Kind.JSON):
        raise _MistakeError(f"{written} is not JSON, so no path can follow it.")

    which = None
    if not isinstance(steps[0], str) and not root.startswith("unstruct_event"):
        which, steps = steps[0], steps[1:]
    if is_schema:
        return Path(fields_of(root), root, which, "data", tuple(steps))
    start = written if which is None else written + spell(which)
    if steps[:1] == ["schema"] and steps[1:]:
        raise _MistakeError(f"{start}.schema is text, so no path can follow it.")
    if steps[:1] not in (["data"], ["schema"]):
        near = get_close_matches(str(steps[0]), ["data", "schema"]) if steps else []
        mended = [*near[:1], *steps[1:]] if near else ["data", *steps]
        raise _MistakeError(
            f"{start} has only data and schema. Did you mean {start}{''.join(map(spell, mended))}?"
        )
    return Path((root,), None, which, str(steps[0]), tuple(steps[1:]))


def _nearest_column(wrong: str) -> str:
    if wrong.startswith(("contexts_", "unstruct_event_")):
        return (
            "A schema's column has its vendor, name and model, as in "
            "contexts_org_schema_web_page_1. --describe lists those in your files."
        )
    (nearest,) = get_close_matches(wrong, [*FIELDS, "context", GEO_LOCATION], n=1, cutoff=0)
    return f"Did you mean {nearest}?"
