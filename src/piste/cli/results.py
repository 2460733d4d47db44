"""Prints a query's rows. Event values come from the open internet, and must stay text."""

import csv as csv_module
import re
import sys
from collections.abc import Iterator
from typing import Any

from duckdb import DuckDBPyRelation

_TABLE_ROWS = 1000
_FETCH_ROWS = 10_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_STARTS_A_FORMULA = r"^([=+\-@\t\r])"


def table(rows: DuckDBPyRelation) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: str | None) -> Text:
        if value is None:
            return Text("NULL", style="dim")
        return Text(_CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], value))

    fetched = _as_text(rows.limit(_TABLE_ROWS + 1), guard_formulas=False).fetchall()
    console = Console(width=None if sys.stdout.isatty() else 1_000_000)
    if sum(len(name) + 3 for name in rows.columns) > console.width:
        # Too many columns to stand side by side, as after SELECT *.
        for row in fetched[:_TABLE_ROWS]:
            record = Table(box=box.SIMPLE, show_header=False)
            record.add_column(style="bold", overflow="fold")
            record.add_column(overflow="fold")
            for name, value in zip(rows.columns, row, strict=True):
                if value is not None:
                    record.add_row(cell(name), cell(value))
            console.print(record)
    else:
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in rows.columns:
            grid.add_column(cell(name), overflow="fold")
        for row in fetched[:_TABLE_ROWS]:
            grid.add_row(*map(cell, row))
        console.print(grid)
    if len(fetched) > _TABLE_ROWS:
        print(f"Only the first {_TABLE_ROWS} rows. Use --format csv for all.", file=sys.stderr)


def csv(rows: DuckDBPyRelation) -> None:
    writer = csv_module.writer(sys.stdout)
    writer.writerow(rows.columns)
    for chunk in _chunks(_as_text(rows, guard_formulas=True)):
        writer.writerows(chunk)


def jsonl(rows: DuckDBPyRelation) -> None:
    for chunk in _chunks(rows.set_alias("_row").project("to_json(_row)::VARCHAR")):
        sys.stdout.write("".join(f"{line}\n" for (line,) in chunk))


def _as_text(rows: DuckDBPyRelation, *, guard_formulas: bool) -> DuckDBPyRelation:
    columns = []
    for position, kind in enumerate(rows.types, 1):
        text = f"#{position}::VARCHAR"
        if kind.id in ("struct", "list", "map", "array"):
            text = f"to_json(#{position})::VARCHAR"
        elif guard_formulas and kind.id == "varchar":
            text = rf"regexp_replace({text}, '{_STARTS_A_FORMULA}', '''\1')"
        columns.append(f"{text} AS c{position}")
    return rows.project(", ".join(columns))


def _chunks(rows: DuckDBPyRelation) -> Iterator[Iterator[tuple[Any, ...]]]:
    for batch in rows.to_arrow_reader(_FETCH_ROWS):
        yield zip(*(column.to_pylist() for column in batch.columns), strict=True)
