"""`piste up` and `piste demo`."""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from piste.cli.console import FeedPlaces
from piste.cli.options import DEFAULT_DATA, LOOPBACK, Data, Lake, Offline, ResolverFile, Schemas

if TYPE_CHECKING:
    from piste.console.gate import Gate
    from piste.console.messages import Site

Port = Annotated[int, typer.Option(min=0, max=65535, help="The collector's port.")]
AdminPort = Annotated[int, typer.Option(min=0, max=65535, help="The admin port, on loopback only.")]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=64,
        metavar="N",
        show_default="half the cores, at most 4",
        help="How many processes enrich, and the loader too, may use while behind.",
    ),
]


def up(
    data: Data = DEFAULT_DATA,
    lake: Lake = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="HOCON settings.")] = None,
    host: Annotated[str, typer.Option(help="The collector's address.")] = LOOPBACK,
    port: Port = 8080,
    admin_port: AdminPort = 8081,
    schemas: Schemas = None,
    resolver: ResolverFile = None,
    enrichments: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder of Snowplow enrichment files.")
    ] = None,
    offline: Offline = False,
    feeds: FeedPlaces = None,
    workers: Workers = None,
) -> None:
    """Run the collector, enrich, the loader and the console until interrupted."""
    from piste.console.messages import Site
    from piste.runtime import supervisor
    from piste.runtime.options import Options, UpSettings
    from piste.workers import usual_count

    settings, folders = UpSettings.read(config), tuple(schemas or ())
    workers = workers or usual_count()
    options = Options(data, settings, folders, resolver, enrichments, offline, lake, workers)
    console = partial(_console, Site(options, feed_places=tuple(feeds or ())))
    announce = partial(_announce, data=data, lake=lake)
    supervisor.run(options, host, port, admin_port, announce, config, console)


def demo(port: Port = 8080, admin_port: AdminPort = 8081) -> None:
    """Run everything in a throw-away folder, with a made-up shop's traffic."""
    from tempfile import TemporaryDirectory

    from piste.console import feed_files
    from piste.console.messages import Site, drop
    from piste.demo import old_site, schemas, visitors
    from piste.lake import location
    from piste.runtime import supervisor
    from piste.runtime.options import Options, UpSettings

    with TemporaryDirectory(prefix="piste-demo-") as folder:
        data = Path(folder)
        options = Options(data, UpSettings(), offline=True)
        schemas.publish(data)
        feed_files.save(data, old_site.FEED, old_site.deliver(drop(data)))
        feed_files.run(location.Lake.of(data), old_site.FEED)

        def open_the_shop(collector: str, admin: str) -> None:
            _announce(collector, admin, data)
            visitors.start(collector, partial(options.open_stream, "raw"))

        console = partial(_console, Site(options))
        supervisor.run(options, LOOPBACK, port, admin_port, open_the_shop, console=console)


def _console(site: "Site", collector: str, super_key: str) -> "Gate":
    """Called in the admin process, the only one that needs a web server's imports."""
    from piste.console.gate import Gate

    return Gate(replace(site, collector=collector), super_key)


def _announce(collector: str, admin: str, data: Path, lake: str | None = None) -> None:
    from piste.console import tickets

    where = "" if data == DEFAULT_DATA else f" --data {shlex.quote(str(data))}"
    print(
        "Piste is up. Stop it with Ctrl-C.\n"
        f"  Collector  {collector}\n"
        f"  Console    {tickets.link(data, admin)}\n"
        f"  Metrics    {admin}/metrics\n"
        f"  Lake       {_lake_url(data, lake)}\n"
        f'  Try        piste query{where} "SELECT event_name, count(*) FROM events GROUP BY 1"\n'
        f"  Schemas    piste schemas push DIR {admin}{where}",
        flush=True,
    )


def _lake_url(data: Path, lake: str | None) -> object:
    if not lake and (data / "lake").is_dir():
        return data / "lake"  # Which spares the supervisor the import of Arrow.
    from piste.lake import location

    return location.Lake.of(data, lake).url
