"""DuckDB SQL over the lake."""

import glob
import os
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable

from piste.errors import PisteError
from piste.lake import adobe_views, sql
from piste.lake.table import open_delta


def connect(data_dir: str | os.PathLike[str] = "piste-data") -> duckdb.DuckDBPyConnection:
    """Open DuckDB with a view of each table of the lake, in UTC.

    The views show the tables as they are now. Connect again to see later events.
    """
    lake = Path(data_dir).expanduser().resolve() / "lake"
    tables = [log.parent for log in sorted(lake.glob("*/_delta_log"))]
    for folder in sorted(set(lake.glob("*/")) - set(tables)):  # A database.
        tables += [log.parent for log in sorted(folder.glob("*/_delta_log"))]
    tables = [path for path in tables if DeltaTable.is_deltatable(str(path))]
    if not tables:
        raise PisteError(
            f"There is no lake in {data_dir}. Run `piste up` first, or name its data folder."
        )
    connection = sql.open_duckdb()
    feeds, known = [], set(tables)
    for path in tables:
        delta, name = open_delta(path), path.relative_to(lake).parts
        if len(name) > 1:
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {sql.name(name[0])}")
        connection.execute(f"CREATE VIEW {sql.name(*name)} AS {_snapshot(connection, path, delta)}")
        is_whole = {path.with_name(f"{path.name}_{one}") for one in adobe_views.BESIDE} <= known
        if is_whole and delta.metadata().configuration.get(adobe_views.ROLE) == "hits":
            feeds.append((name, [field.name for field in delta.schema().fields]))
    for name, columns in feeds:
        adobe_views.create(connection, name, columns)
    return connection


def _snapshot(connection: duckdb.DuckDBPyConnection, path: Path, delta: DeltaTable) -> str:
    """A query over the table's current files. DuckDB's own Delta reader would be a download."""
    shape = connection.from_arrow(pa.schema(delta.schema().to_arrow()).empty_table())
    types = dict(zip(shape.columns, map(str, shape.types), strict=True))
    files = pa.table(delta.get_add_actions())["path"].to_pylist()
    if not files:
        nulls = ", ".join(f"NULL::{kind} AS {sql.name(name)}" for name, kind in types.items())
        return f"SELECT {nulls} WHERE false"

    # Given the schema, DuckDB fills in what older files lack without opening every one.
    partitions = delta.metadata().partition_columns
    stored = ", ".join(
        f"{sql.text(name)}: {{name: {sql.text(name)}, type: {sql.text(kind)}, default_value: NULL}}"
        for name, kind in types.items()
        if name not in partitions
    )
    paths = ", ".join(sql.text(glob.escape(str(path / file))) for file in files)
    hive = ", ".join(f"{sql.text(name)}: {sql.text(types[name])}" for name in partitions)
    options = f"hive_types = {{{hive}}}" if partitions else "hive_partitioning = false"
    columns = ", ".join(map(sql.name, types))
    return f"SELECT {columns} FROM read_parquet([{paths}], schema = MAP {{{stored}}}, {options})"
