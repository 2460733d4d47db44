"""Prints a query's rows. DuckDB spells the values, since a query can give any type."""

import sys

import pyarrow as pa
from duckdb import DuckDBPyRelation

from piste.cli import formats

_FETCH_ROWS = 10_000


def table(rows: DuckDBPyRelation) -> None:
    formats.table(*_as_text(rows.limit(formats.TABLE_ROWS + 1)), sys.stdout.buffer)


def csv(rows: DuckDBPyRelation) -> None:
    formats.csv(*_as_text(rows), sys.stdout.buffer)


def jsonl(rows: DuckDBPyRelation) -> None:
    objects = rows.set_alias("_row").project("to_json(_row)::VARCHAR").to_arrow_reader(_FETCH_ROWS)
    formats.lines(objects, objects.schema, sys.stdout.buffer)


def _as_text(rows: DuckDBPyRelation) -> tuple[formats.Batches, pa.Schema]:
    columns = []
    for position, kind in enumerate(rows.types, 1):
        nested = kind.id in ("struct", "list", "map", "array")
        text = f"to_json(#{position})::VARCHAR" if nested else f"#{position}::VARCHAR"
        # Other types go as bytes, so that CSV does not take a negative number for a formula.
        columns.append(f"{text if kind.id == 'varchar' else f'encode({text})'} AS c{position}")
    reader = rows.project(", ".join(columns)).to_arrow_reader(_FETCH_ROWS)
    return reader, pa.schema(zip(rows.columns, reader.schema.types, strict=True))
