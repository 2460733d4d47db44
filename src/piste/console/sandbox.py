"""Runs a user's SQL so that it reads the lake's tables, and does nothing else.

Two walls stand: DuckDB may open only the tables' current files, and the statement may only read.
The first alone would let it overwrite those files.
"""

import glob
import json
from collections.abc import Iterator
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from piste.console.context import Context
from piste.errors import PisteError
from piste.lake import sql
from piste.lake.query import create_derived_views
from piste.lake.table_view import create_view

# A SELECT can hold COPY or INSERT in its WITH, and some table functions write files.
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_BINDS_ANY_STATEMENT = "json_serialize_plan"
_READ_ONLY = "The console runs one SELECT, DESCRIBE, SUMMARIZE or SHOW at a time, and only reads."


def connect(context: Context) -> DuckDBPyConnection:
    """With the views of `piste query`. It is for one query, so none can affect the next."""
    connection, tables = context.open_duckdb(), context.tables()
    for table in tables:
        create_view(connection, table, context.files(table))
    create_derived_views(connection, tables)

    # Arrow reads remote tables, so DuckDB itself never needs the network.
    local = [table for table in tables if table.folder.is_local]
    paths = {table.folder.path(file["path"]) for table in local for file in context.files(table)}
    allowed = ", ".join(map(sql.text, paths | set(map(glob.escape, paths))))
    return connection.execute(
        f"""SET allowed_paths = [{allowed}]; SET enable_external_access = false;
        SET autoload_known_extensions = false; SET python_enable_replacements = false;
        SET lock_configuration = true"""
    )


def select(connection: DuckDBPyConnection, query: str) -> DuckDBPyRelation:
    [(text,)] = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    try:
        parsed = json.loads(text)
    except RecursionError:
        raise PisteError("The query nests too deep. Break it up with WITH.") from None
    if parsed["error"] and parsed["error_type"] == "parser":
        raise PisteError(f"Parser Error: {parsed['error_message']}")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise PisteError(_READ_ONLY)
    for node in _nodes(parsed):
        kind = str(node.get("type"))
        is_write = kind.endswith("_NODE") and kind not in _READING_NODES
        if is_write or str(node.get("function_name")).lower() == _BINDS_ANY_STATEMENT:
            raise PisteError(_READ_ONLY)
        if kind == "TABLE_FUNCTION":
            name = str(node["function"].get("function_name")).lower()
            if name not in _TABLE_FUNCTIONS:
                raise PisteError(
                    f"The console reads only the lake, so {name}() is refused. "
                    f"Its table functions are {', '.join(_TABLE_FUNCTIONS)}."
                )
    return connection.sql(_without_comments_at_end(query))


def _without_comments_at_end(query: str) -> str:
    """DuckDB nests the text in another query, which a comment after the semicolon would break."""
    text = query.encode()
    for start, kind in reversed(duckdb.tokenize(query)):
        if kind != duckdb.token_type.comment:
            break
        text = text[:start]
    return text.decode()


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node
