"""`piste registry` and `piste registry setup`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from piste.cli.options import DEFAULT_DATA, LOOPBACK, AdminHost, AdminPort
from piste.errors import PisteError

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Iglu Server's HOCON settings.")]
Data = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help=f"The folder for SQLite's file.  [default: {DEFAULT_DATA}]"),
]

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def registry(
    context: typer.Context,
    config: Config = None,
    data: Data = None,
    admin_port: AdminPort = None,
    admin_host: AdminHost = LOOPBACK,
) -> None:
    """Run the schema registry by itself, in place of an Iglu Server."""
    from piste.runtime.logs import log_as

    log_as("registry")
    if context.invoked_subcommand:
        context.obj = config, data
        return

    import uvloop

    from piste.registry.permissions import SUPER_KEY_VARIABLE, configured_super_key
    from piste.registry.service import Registry
    from piste.registry.settings import RegistrySettings
    from piste.serving.sockets import listen, stop_on_signal, url_of

    settings = RegistrySettings.read(config)
    key, server = configured_super_key(settings), settings.repo_server
    listener = listen(server.interface, server.port, "repoServer.port")
    service = Registry(settings, data or DEFAULT_DATA, key)
    if key is None:
        advice = f"To make keys, set superApiKey or {SUPER_KEY_VARIABLE} to a UUID."
        print(f"There is no super key. {advice}", file=sys.stderr)
    if admin_port is not None:
        from piste.runtime.stage_metrics import StageMetrics

        StageMetrics("registry").serve(listen(admin_host, admin_port, "--admin-port"), {})
    stop = stop_on_signal()
    print(f"The registry is up at {url_of(listener)}/api", flush=True)
    uvloop.run(service.serve(listener, stop))


@app.command()
def setup(context: typer.Context, config: Config = None, data: Data = None) -> None:
    """Create the registry's tables, unless they are there."""
    from piste.registry.database import Database
    from piste.registry.settings import RegistrySettings

    outer_config, outer_data = context.obj
    settings = RegistrySettings.read(config or outer_config).database
    if settings.type == "dummy":
        raise PisteError("A dummy database has no tables to set up. Change database.type.")
    database = Database(settings, data or outer_data or DEFAULT_DATA)
    database.close()
    print(f"The registry's tables are ready in {database.name}.")
