"""The schemas that a console can list, and how much each version is used."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import pyarrow as pa

from piste.console.context import Context, instant
from piste.iglu import builtin, described
from piste.iglu.validator import Schema
from piste.lake import sql
from piste.lake.placement import VERSION_FIELD
from piste.model.schema_key import SchemaKey
from piste.registry import schemas
from piste.registry.folder import read_folder

BUILT_IN, REGISTRY, FOLDER = "Built in", "Registry", "Folder"
VOLUME_DAYS = 7

_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}


class Entry(NamedTuple):
    schema: Schema
    origin: str
    is_public: bool = False


def entries(context: Context) -> dict[SchemaKey, Entry]:
    """In order. Where two have one key, this is the one that enrich uses."""
    found = {
        key: Entry(schema, BUILT_IN)
        for schema in builtin.SCHEMAS.values()
        if (key := described.key_in(schema))
    }
    with context.registry.read() as connection:
        for stored in schemas.find(connection, ()):
            found[stored.key] = Entry(stored.schema(), REGISTRY, stored.is_public)
    for folder in reversed(context.site.options.schema_folders):
        files = read_folder(folder, may_be_empty=True)
        found |= {file.key: Entry(file.document, FOLDER) for file in files if file.key}
    return dict(sorted(found.items()))


def volumes(context: Context, keys: list[SchemaKey], start: datetime) -> Counter[str]:
    """By version of one schema, how many events since `start` were of it or carried it."""
    if not (table := context.table("events")):
        return Counter()
    vendor, name = map(sql.text, keys[0][:2])
    carriers = [
        field.name
        for field in table.schema
        if field.name in {f"contexts_{key.column_suffix}" for key in keys}
        and pa.types.is_list(field.type)
    ]
    recent = f"FROM events WHERE collector_tstamp >= {instant(start)}"
    versions = [
        f"unnest(list_distinct([one.{VERSION_FIELD} FOR one IN {sql.name(column)}])) {recent}"
        for column in carriers
    ]
    # Apart, so that DuckDB can pass over the other events without reading them.
    versions.append(f"event_version {recent} AND event_name = {name} AND event_vendor = {vendor}")
    query = f"SELECT #1, count(*) FROM (SELECT {' UNION ALL SELECT '.join(versions)}) GROUP BY 1"
    columns = [*carriers, "event_vendor", "event_name", "event_version"]
    with context.reading(table, context.files(table, start), columns) as lake:
        return Counter(dict(lake.execute(query).fetchall()))


def volume_start() -> datetime:
    return datetime.now(UTC) - timedelta(days=VOLUME_DAYS)


def draft(key: SchemaKey, example: Any) -> Schema:
    """A first schema that accepts the example, for its author to tighten."""
    labels = {"$schema": described.META, "description": "", "self": described.self_of(key)}
    return labels | _shape(example)


def _shape(value: Any) -> Schema:
    if value is None:
        return {"type": ["string", "null"], "maxLength": 255}
    shape: Schema = {"type": _TYPES.get(type(value), "number")}
    if isinstance(value, dict):
        properties = {name: _shape(inner) for name, inner in value.items()}
        shape |= {"properties": properties, "additionalProperties": False}
    elif isinstance(value, list) and value:
        shape["items"] = _shape(value[0])
    elif isinstance(value, str):
        shape["maxLength"] = max(255, 2 * len(value))
    return shape
