"""`piste console`."""

from pathlib import Path
from typing import Annotated

import typer

from piste.cli.options import DEFAULT_DATA, LOOPBACK, Data, Lake, Offline, ResolverFile, Schemas

app = typer.Typer()

FeedPlaces = Annotated[
    list[str] | None,
    typer.Option(metavar="PLACE", help="A folder or URL that the console's feeds may use."),
]


@app.command()
def console(
    data: Data = DEFAULT_DATA,
    lake: Lake = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On loopback only.")] = 8081,
    feeds: FeedPlaces = None,
    stage: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A stand-alone stage's settings, to show its lag."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The settings of `piste up`.")
    ] = None,
    schemas: Schemas = None,
    resolver: ResolverFile = None,
    enrichments: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The enrichments to replay with.")
    ] = None,
    offline: Offline = False,
) -> None:
    """Serve the web console for a lake, without a pipeline."""
    import uvloop

    from piste.console import tickets
    from piste.console.gate import Gate
    from piste.console.messages import Site
    from piste.runtime import record
    from piste.runtime.logs import log_as
    from piste.runtime.options import Options, UpSettings
    from piste.runtime.stages.admin import super_key
    from piste.serving.server import serve
    from piste.serving.settings import ShutdownSettings
    from piste.serving.sockets import listen, stop_on_signal, url_of

    log_as("console")
    settings = UpSettings.read(config)
    overrides = record.Overrides(config, tuple(schemas or ()), resolver, enrichments, offline)
    if (data / record.FILE).exists():
        options = record.read(data, lake, overrides)
    else:
        options = Options(data, settings, tuple(overrides.schemas), lake=lake)
    listener = listen(LOOPBACK, port, "--port")
    options.make_data_folder()
    site = Site(options, None, tuple(feeds or ()), overrides, tuple(stage or ()))
    gate = Gate(site, super_key(settings.registry, data))
    stop = stop_on_signal()
    print(f"The console is up: {tickets.link(data, url_of(listener))}", flush=True)
    at_once = ShutdownSettings.model_validate(
        {"preTerminationPeriod": 0, "terminationDeadline": "1 second"}
    )
    uvloop.run(serve(gate, listener, stop, at_once))
