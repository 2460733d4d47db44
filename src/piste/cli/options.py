"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DATA = Path("piste-data")

Data = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds streams and lake.")]
Schemas = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="A folder of your own schemas. May be repeated."),
]
Offline = Annotated[bool, typer.Option("--offline", help="Never ask Iglu Central for a schema.")]
ResolverFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A Snowplow resolver file.")
]
