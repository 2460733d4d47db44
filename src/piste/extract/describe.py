"""Lists the schemas and paths that files hold, each spelled as a selection takes it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from piste.extract.batch import Batch, column_of
from piste.extract.columns import Column
from piste.extract.sdk import JSON_FIELDS
from piste.extract.selection import spell
from piste.model import jsontext

log = logging.getLogger(__name__)

MAX_PATHS = 50_000
"""Objects that have ids for keys would otherwise fill the memory."""

_TYPE_NAMES = {str: "string", int: "long", float: "double", bool: "bool"}
_TYPE_NAMES |= {dict: "object", list: "list"}
SCHEMA = pa.schema(
    {"path": pa.string(), "type": pa.string(), "events": pa.int64(), "schema": pa.string()}
)
_decode = msgspec.json.Decoder(float_hook=lambda _: 0.0).decode
_spell = lru_cache(maxsize=MAX_PATHS)(spell)

Finding = tuple[str, str, str]
"""A path, the type of a value there, and the schema that it is in."""


def _shapes(batch: Batch) -> pa.StringArray:
    """Each row's findings, as JSON. Most rows have the same few, which are then counted whole."""
    rows: list[dict[Finding, None]] = [{} for _ in range(len(batch.lines))]
    for field in JSON_FIELDS:
        for row, values in enumerate(batch.values(field)):
            for value in values:
                if (column := column_of(field, value.schema)) is None:
                    batch.fail(row, field, value.schema, "is not an Iglu schema URI")
                    continue
                try:
                    _note(_decode(value.data), column, value.schema, rows[row], jsontext.MAX_DEPTH)
                except (ValueError, RecursionError) as error:
                    batch.fail(row, field, bytes(value.data).decode(), f"cannot be read ({error})")
    return pa.array([msgspec.json.encode(list(row)) for row in rows], pa.string())


SHAPES = Column("_shapes", pa.string(), JSON_FIELDS, _shapes)


def summarise(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """From the `SHAPES` column, a row for each path: in how many events it has a value."""
    events: Counter[str] = Counter()
    types, schemas = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    full = False
    for batch in batches:
        for shape, count in Counter(batch.column(0).to_pylist()).items():
            paths = set()
            for path, type_name, schema in _decode(shape):
                if path in types or len(types) < MAX_PATHS:
                    paths.add(path)
                    types[path].add(type_name)
                    schemas[path].add(schema)
                else:
                    full = True
            events.update(dict.fromkeys(paths, count))
    if full:
        log.warning("Only the first %d paths are listed. Narrow it with --where.", MAX_PATHS)
    rows = [
        {
            "path": path,
            "type": _one_of(types[path]),
            "events": count,
            "schema": _uris(schemas[path]),
        }
        for path, count in sorted(events.items())
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def _note(value: Any, path: str, schema: str, found: dict[Finding, None], depth: int) -> None:
    if value is not None:
        found[path, _TYPE_NAMES[type(value)], schema] = None
    if type(value) is dict and depth:
        for key, inner in value.items():
            _note(inner, path + _spell(key), schema, found, depth - 1)
    elif type(value) is list and depth:
        # Straight after an entity's column, the first brackets choose among the entities.
        chosen = path.startswith("contexts_") and depth == jsontext.MAX_DEPTH
        for inner in value:
            _note(inner, path + "[*]" * (1 + chosen), schema, found, depth - 1)


def _one_of(type_names: set[str]) -> str:
    return " or ".join(sorted(type_names - {"long"} if "double" in type_names else type_names))


def _uris(uris: set[str]) -> str:
    """The first whole, then the other versions."""
    first, *others = sorted(uris)
    return ", ".join([first, *(uri.removeprefix(first.rpartition("/")[0] + "/") for uri in others)])
