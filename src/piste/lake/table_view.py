"""A table as a DuckDB view. DuckDB's own readers of Delta and of buckets would be downloads."""

import glob
import json
from collections.abc import Collection, Sequence

import duckdb
import pyarrow as pa

from piste.lake import sql
from piste.lake.table import File, Table

_SQL_TYPES: dict[pa.DataType, str] = {}
_PATH = "piste file"
_SHAPE = '"MAP(VARCHAR, STRUCT(name VARCHAR, type VARCHAR, default_value VARCHAR))"'


def create_view(
    connection: duckdb.DuckDBPyConnection,
    table: Table,
    files: Sequence[File] | None = None,
    columns: Collection[str] | None = None,
) -> None:
    """Show the table's snapshot under the table's name.

    Binding takes time for each file and column, so a caller may name the few that it needs. Such a
    view is bound only when it is read.
    """
    *database, name = table.layout.name.split("/")
    schema = sql.name("memory", *database or ["main"])
    if database:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
    if table.folder.is_local:
        kept = columns and {*columns, *table.layout.partitions}
        fields = [field for field in table.schema if not kept or field.name in kept]
        query = _local(connection, table, table.files() if files is None else files, fields)
        options = "" if files is None else "WITH (defer_binding)"
        connection.execute(f"CREATE VIEW {schema}.{sql.name(name)} {options} AS {query}")
    else:
        connection.execute(f"USE {schema}").from_arrow(table.dataset(files)).create_view(name)
        connection.execute("USE memory.main")


def _local(
    connection: duckdb.DuckDBPyConnection,
    table: Table,
    files: Sequence[File],
    fields: list[pa.Field],
) -> str:
    if unseen := [field for field in fields if field.type not in _SQL_TYPES]:
        shape = connection.from_arrow(pa.schema(unseen).empty_table())
        _SQL_TYPES.update(zip((field.type for field in unseen), map(str, shape.types), strict=True))
    types = {field.name: _SQL_TYPES[field.type] for field in fields}
    partitions = table.layout.partitions
    if not files:
        nulls = ", ".join(f"NULL::{kind} AS {sql.name(name)}" for name, kind in types.items())
        return f"SELECT {nulls} WHERE false"

    # Given the schema, DuckDB fills in what older files lack without opening every one.
    # It is bound for every query, and JSON takes less time than a literal of as many structs.
    stored = {n: {"name": n, "type": kind} for n, kind in types.items() if n not in partitions}
    paths = ", ".join(sql.text(glob.escape(table.folder.path(file["path"]))) for file in files)
    source = f"[{paths}], schema = from_json({sql.text(json.dumps(stored))}, {sql.text(_SHAPE)})"
    columns = {name: sql.name(name) for name in types}
    if partitions and "=" not in table.folder.path():
        hive = ", ".join(f"{sql.text(name)}: {sql.text(types[name])}" for name in partitions)
        source += f", hive_types = {{{hive}}}"
    else:  # DuckDB would take values from the folders above the table too.
        source += f", hive_partitioning = false, filename = {sql.text(_PATH)}"
        for name in partitions:
            value = f"regexp_extract({sql.name(_PATH)}, {sql.text(f'.*/{name}=([^/]*)/')}, 1)"
            columns[name] = f"{value}::{types[name]} AS {sql.name(name)}"
    return f"SELECT {', '.join(columns.values())} FROM read_parquet({source})"
