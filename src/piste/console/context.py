"""What a worker keeps between requests, and its way into the lake."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any

from duckdb import DuckDBPyConnection

from piste.console.messages import Site, Tell
from piste.lake import sql, visit_views
from piste.lake.location import Lake
from piste.lake.log import NoTableError
from piste.lake.table import File, Table
from piste.lake.table_view import create_view
from piste.registry.database import Database

Row = dict[str, Any]


class Context:
    def __init__(self, site: Site, tell: Tell = lambda _: None) -> None:
        self.site, self.tell = site, tell
        self.data = site.options.data
        self._tables: dict[str, Table] = {}
        self._files: dict[str, tuple[int, list[File]]] = {}

    @cached_property
    def lake(self) -> Lake:
        return Lake.to_read(self.data, self.site.options.lake)

    @cached_property
    def registry(self) -> Database:
        return Database(self.site.options.settings.registry.database, self.data)

    def command(self, words: str, *options: object) -> str:
        """A command line that works on this console's data folder and lake."""
        lake = ("--lake", self.lake.url) if self.site.options.lake else ()
        where = ("--data", self.data.expanduser().absolute(), *lake)
        return f"piste {words} {shlex.join(map(str, (*where, *options)))}"

    def table(self, name: str) -> Table | None:
        """As it is now, or None if nothing has made it yet."""
        if table := self._tables.pop(name, None):  # It stays forgotten if this fails.
            table.refresh()
        else:
            try:
                table = Table(self.lake, name) if name in self.lake.names() else None
            except NoTableError:  # It is being created just now.
                return None
        if table:
            self._tables[name] = table
        return table

    def tables(self) -> list[Table]:
        return [*filter(None, map(self.table, self.lake.names()))]

    def files(self, table: Table, since: datetime | None = None) -> list[File]:
        """The files that may hold rows collected from `since` on, going by the log alone."""
        name, version = table.layout.name, table.log.delta.version()
        if self._files.get(name, (None,))[0] != version:
            self._files[name] = version, table.files()
        files = self._files[name][1]
        if not since:
            return files
        return [file for file in files if (file.get("max.collector_tstamp") or since) >= since]

    @contextmanager
    def reading(
        self, table: Table, files: Sequence[File], columns: Sequence[str] | None = None
    ) -> Iterator[DuckDBPyConnection]:
        """DuckDB, with a view of just these files and columns under the table's name."""
        connection = self._duckdb
        create_view(connection, table, files, columns and [*columns, *table.layout.statistics])
        try:
            yield connection
        finally:
            connection.execute(f"DROP VIEW {sql.name(table.layout.name)}")

    def open_duckdb(self) -> DuckDBPyConnection:
        return sql.open_duckdb().execute(
            f"""SET memory_limit = '{self.site.limits.memory_mb}MiB';
            SET temp_directory = ''; SET enable_progress_bar = false"""
        )

    @cached_property
    def _duckdb(self) -> DuckDBPyConnection:
        visit_views.create_macros(connection := self.open_duckdb())
        return connection


def rows(connection: DuckDBPyConnection, query: str) -> list[Row]:
    return list(connection.sql(query).to_arrow_table().to_pylist())


def instant(time: datetime) -> str:
    return f"TIMESTAMPTZ {sql.text(time.isoformat())}"
