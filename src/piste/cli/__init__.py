"""The `piste` command. Each command imports what it needs when it runs, so `--help` is instant."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from piste.cli import (
    adobe,
    console,
    export,
    extract,
    query,
    recovery,
    registry,
    schemas,
    stages,
    status,
    up,
    upkeep,
)
from piste.errors import PisteError
from piste.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(up.up)
app.command()(up.demo)
app.command()(query.query)
app.add_typer(adobe.app, name="adobe")
app.add_typer(registry.app, name="registry")
app.add_typer(schemas.app, name="schemas")
app.command()(extract.extract)
app.command("import")(extract.import_)
for group in (status, console, stages, recovery, upkeep, export):
    app.add_typer(group.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"piste {__version__}")
        raise typer.Exit


@app.callback()
def _piste(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """An open behavioural data pipeline: Snowplow trackers in, one Delta table out."""


def main() -> None:
    # Searching the imported modules for garbage, as they load and at exit, slows short commands.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="piste")
    except PisteError as error:
        sys.exit(f"Error: {error}")
