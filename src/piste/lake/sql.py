"""DuckDB as Piste always opens it."""

import duckdb


def open_duckdb() -> duckdb.DuckDBPyConnection:
    """In memory and in UTC. It never downloads an extension."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection
