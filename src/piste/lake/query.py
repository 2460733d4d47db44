"""`piste.connect`: every table of a lake, and the views that are built on them."""

import os
from collections.abc import Sequence

import duckdb

from piste.errors import PisteError
from piste.lake import adobe_views, sql, visit_views
from piste.lake.location import Lake
from piste.lake.table import Table
from piste.lake.table_view import create_view


def connect(
    data_dir: str | os.PathLike[str] | Lake = "piste-data", lake: str | None = None
) -> duckdb.DuckDBPyConnection:
    """Open DuckDB with a view of each table of a data folder's lake, or of `lake`, in UTC.

    The views show the tables as they are now. Connect again to see later events.
    """
    location = data_dir if isinstance(data_dir, Lake) else Lake.to_read(data_dir, lake)
    tables = list(location.tables())
    if not tables:
        where = location.url if lake or isinstance(data_dir, Lake) else data_dir
        raise PisteError(
            f"There is no lake in {where}. Run `piste up` first, or name its data folder."
        )
    connection = sql.open_duckdb()
    for table in tables:
        create_view(connection, table)
    create_derived_views(connection, tables)
    return connection


def create_derived_views(connection: duckdb.DuckDBPyConnection, tables: Sequence[Table]) -> None:
    """The views that read the tables' own."""
    adobe_views.create_all(connection, tables)
    for table in tables:
        if table.layout.name == "events":
            visit_views.create(connection, table)
