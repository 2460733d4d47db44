"""DuckDB SQL over the lake."""

import glob
import os
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable

from piste.errors import PisteError
from piste.lake.sql import open_duckdb
from piste.lake.table import check_format


def connect(data_dir: str | os.PathLike[str] = "piste-data") -> duckdb.DuckDBPyConnection:
    """Open DuckDB with a view of each table of the lake, in UTC.

    The views show the tables as they are now. Connect again to see later events.
    """
    lake = Path(data_dir).expanduser().resolve() / "lake"
    tables = [log.parent for log in sorted(lake.glob("*/_delta_log"))]
    tables = [path for path in tables if DeltaTable.is_deltatable(str(path))]
    if not tables:
        raise PisteError(
            f"There is no lake in {data_dir}. Run `piste up` first, or name its data folder."
        )
    connection = open_duckdb()
    for path in tables:
        connection.execute(f"CREATE VIEW {_name(path.name)} AS {_snapshot(connection, path)}")
    return connection


def _snapshot(connection: duckdb.DuckDBPyConnection, path: Path) -> str:
    """A query over the table's current files. DuckDB's own Delta reader would be a download."""
    delta = DeltaTable(path)
    check_format(path, delta)
    shape = connection.from_arrow(pa.schema(delta.schema().to_arrow()).empty_table())
    types = dict(zip(shape.columns, map(str, shape.types), strict=True))
    files = pa.table(delta.get_add_actions())["path"].to_pylist()
    if not files:
        nulls = ", ".join(f"NULL::{kind} AS {_name(name)}" for name, kind in types.items())
        return f"SELECT {nulls} WHERE false"

    # Given the schema, DuckDB fills in what older files lack without opening every one.
    partitions = delta.metadata().partition_columns
    stored = ", ".join(
        f"{_text(name)}: {{name: {_text(name)}, type: {_text(kind)}, default_value: NULL}}"
        for name, kind in types.items()
        if name not in partitions
    )
    paths = ", ".join(_text(glob.escape(str(path / file))) for file in files)
    hive = ", ".join(f"{_text(name)}: {_text(types[name])}" for name in partitions)
    options = f"hive_types = {{{hive}}}" if partitions else "hive_partitioning = false"
    columns = ", ".join(map(_name, types))
    return f"SELECT {columns} FROM read_parquet([{paths}], schema = MAP {{{stored}}}, {options})"


def _name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
