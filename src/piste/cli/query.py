"""`piste query`."""

from enum import StrEnum
from typing import Annotated

import typer

from piste.cli.options import DEFAULT_DATA, Data, Lake


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="DuckDB SQL over events and failures.")],
    data: Data = DEFAULT_DATA,
    lake: Lake = None,
    format: Annotated[Format, typer.Option(help="How to print the rows.")] = Format.TABLE,
) -> None:
    """Run SQL over the lake, whether or not Piste is running. Times are in UTC."""
    from piste.cli import results
    from piste.lake.query import connect

    results.show(lambda: connect(data, lake).sql(sql), format)
