"""DuckDB as Piste always opens it, and quoting that keeps users' text out of the grammar."""

import duckdb


def open_duckdb() -> duckdb.DuckDBPyConnection:
    """In memory and in UTC. It never downloads an extension."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    # A table's files never change, and a wide one's footer takes a millisecond to parse.
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL parquet_metadata_cache = true")
    return connection


def name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
