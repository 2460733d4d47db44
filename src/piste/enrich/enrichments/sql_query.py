"""Adds entities from the rows of a SQL query, whose parameters are the event's values."""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field

from piste.config import OneOf
from piste.enrich.enrichment import EnrichmentError, Entity, Event, Hit, Lookup, Settings
from piste.enrich.enrichments.sql_databases import Database, MySql, PostgreSql, Server
from piste.enrich.selectors import Cache, SchemaUri, Selector
from piste.errors import PisteError
from piste.model.event import FIELDS, Kind


def _camel(name: str) -> str:
    return re.sub(r"_([a-z\d])", lambda match: match[1].upper(), name)


_RENAME: dict[str, Callable[[str], str]] = {
    "AS_IS": str,
    "CAMEL_CASE": _camel,
    "PASCAL_CASE": lambda name: _camel(name)[:1].upper() + _camel(name)[1:],
    "SNAKE_CASE": lambda name: re.sub(r"[A-Z\d]", lambda match: f"_{match[0].lower()}", name),
    "LOWER_CASE": str.lower,
    "UPPER_CASE": str.upper,
}
_ROWS = {
    "EXACTLY_ONE": (1, 1),
    "AT_MOST_ONE": (0, 1),
    "AT_LEAST_ONE": (1, math.inf),
    "AT_LEAST_ZERO": (0, math.inf),
}
_TYPED: dict[Kind, Callable[[str], object]] = {
    Kind.INTEGER: int,
    Kind.BOOLEAN: int,
    Kind.FLOAT: float,
    Kind.DECIMAL: Decimal,
    Kind.MONEY: Decimal,
}


class Input(Selector):
    placeholder: int = Field(ge=1, description="Which `?` it fills, from 1.")


class Servers(OneOf):
    postgresql: Server | None = None
    mysql: Server | None = None

    def open(self, sql: str) -> Database:
        if self.postgresql:
            return PostgreSql(self.postgresql, sql)
        assert self.mysql
        return MySql(self.mysql, sql)


class Query(Settings):
    sql: str = Field(description="With `?` for each input.")


class Shape(Settings):
    uri: SchemaUri = Field(alias="schema")
    describes: Literal["ALL_ROWS", "EVERY_ROW"]
    property_names: Literal[
        "AS_IS", "CAMEL_CASE", "PASCAL_CASE", "SNAKE_CASE", "LOWER_CASE", "UPPER_CASE"
    ]


class Output(Settings):
    expected_rows: Literal["EXACTLY_ONE", "AT_MOST_ONE", "AT_LEAST_ONE", "AT_LEAST_ZERO"]
    shape: Shape = Field(alias="json")


class SqlQuery(Lookup):
    name = "sql_query_enrichment_config"
    runs_before = ("api_request_enrichment_config",)
    most_at_once = 8  # Each holds a connection.

    class Config(Settings):
        inputs: list[Input]
        database: Servers
        query: Query
        output: Output
        cache: Cache
        ignore_on_error: bool | None = Field(default=False, description="Keeps the event.")

    def __init__(self, config: Config) -> None:
        self.cache_size, self.cache_seconds = config.cache.size, config.cache.ttl
        self.ignores_errors = bool(config.ignore_on_error)
        self._inputs, self._output = config.inputs, config.output
        self._database = config.database.open(config.query.sql)
        count = self._database.placeholders
        if {source.placeholder for source in config.inputs} != set(range(1, count + 1)):
            raise PisteError(
                f"The query has {count} placeholders, and the inputs fill others. "
                "Give each ? an input, numbered from 1."
            )

    def key(self, event: Event, hit: Hit) -> tuple[tuple[type, object], ...] | None:
        """Of several inputs for one placeholder, the last that has a value wins."""
        values = {}
        for source in self._inputs:
            if isinstance(value := source.read(event), str | int | Decimal):
                convert = source.pojo and _TYPED.get(FIELDS[source.pojo.field].kind)
                values[source.placeholder] = convert(str(value)) if convert else value
        if len(values) < self._database.placeholders:
            return None
        # With its type, or the cache would take true for 1.
        return tuple((type(values[place]), values[place]) for place in sorted(values))

    def fetch(self, key: tuple[tuple[type, object], ...]) -> list[Entity]:
        expected, shape = self._output.expected_rows, self._output.shape
        rename, (fewest, most) = _RENAME[shape.property_names], _ROWS[expected]
        rows = [
            {rename(name): _as_json(value) for name, value in row.items()}
            for row in self._database.rows([value for _, value in key])
        ]
        if not fewest <= len(rows) <= most:
            found = "several rows" if rows else "no row"
            raise EnrichmentError(f"the query gave {found}, and expectedRows is {expected}")
        if shape.describes == "ALL_ROWS" and most > 1:
            return [Entity(shape.uri, rows)]
        return [Entity(shape.uri, row) for row in rows]


def _as_json(value: Any) -> Any:
    """Times are spelt as Snowplow spells them on a machine that runs in UTC."""
    match value:
        case float() | Decimal():
            return value if math.isfinite(value) else None
        case None | int() | str() | dict():
            return value
        case list():
            return [*map(_as_json, value)]
        case datetime():
            moment = value.astimezone(UTC) if value.tzinfo else value
            return f"{moment:%Y-%m-%d %H:%M:%S}.{f'{moment:%f}'.rstrip('0') or 0}"
        case date():
            return f"{value}T00:00:00.000Z"
        case bytes():
            return value.hex()
    return str(value)


ENRICHMENT = SqlQuery
