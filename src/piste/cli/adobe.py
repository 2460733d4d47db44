"""`piste adobe`."""

import sys
import time
from collections import Counter
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from piste.cli.options import DEFAULT_DATA, Data, Lake
from piste.cli.query import Format
from piste.cli.spark import Master, cluster_at
from piste.errors import PisteError, TransientError

if TYPE_CHECKING:
    from piste.adobe import Feed, Outcome
    from piste.adobe.workers import Workers

app = typer.Typer(no_args_is_help=True, help="Load Adobe Analytics data feeds.")

_DAY = ["%Y-%m-%d", "%Y%m%d"]
Source = Annotated[
    str | None, typer.Argument(metavar="SOURCE", help="A folder, or an s3, gs, abfss or sftp URL.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The feed's settings.")]
TableName = Annotated[
    str | None, typer.Option(metavar="NAME", help="The hits table, if not adobe_hits.")
]
First = Annotated[
    datetime | None, typer.Option("--from", formats=_DAY, metavar="DATE", help="The first day.")
]
Last = Annotated[
    datetime | None, typer.Option("--to", formats=_DAY, metavar="DATE", help="The last day.")
]


@app.command()
def load(
    source: Source = None,
    data: Data = DEFAULT_DATA,
    lake: Lake = None,
    config: Config = None,
    table: TableName = None,
    first: First = None,
    last: Last = None,
    events: Annotated[bool, typer.Option(help="Also map hits into the events table.")] = True,
    watch: Annotated[bool, typer.Option("--watch", help="Keep looking for deliveries.")] = False,
    every: Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="How often.")] = 60,
    spark: Master = None,
) -> None:
    """Load new and re-sent deliveries into the hits table and events."""
    from piste.adobe import State

    feed = _feed(config, table)
    if not events:
        feed = feed.with_outputs(events=False)
    outcomes: list[Outcome] = []
    with cluster_at(spark) as workers:
        load_once = partial(_load_once, source, data, lake, feed, _day(first), _day(last), workers)
        while watch:
            try:
                outcomes = load_once(outcomes)
            except TransientError as error:
                print(f"{error} Trying again.", file=sys.stderr)
            time.sleep(every)
        states = Counter(one.state for one in load_once([]))

    if not states.keys() - {State.IGNORED}:
        raise PisteError(
            "Found no deliveries. Check the source and the dates. If the files do not have "
            "Adobe's usual names, describe them with input.date in a --config file."
        )
    print(", ".join(f"{states[state]} {state}" for state in State if states[state]) + ".")
    if states[State.FAILED]:
        raise typer.Exit(1)


@app.command()
def inspect(
    source: Source = None, config: Config = None, first: First = None, last: Last = None
) -> None:
    """Show what would load: suites, dates, parts, columns and gaps. Writes nothing."""
    from piste import adobe

    feed = _feed(config, None)
    found = adobe.inspect(source, feed, first=_day(first), last=_day(last))
    for one in found.deliveries:
        counts = f"parts: {one.parts}, columns: {len(one.columns) or 'unnamed'}"
        _say(f"{one.name}: suite {one.suite}, {one.date}, {counts}, {one.status}")
    for suite, start, end in found.gaps:
        _say(f"Gap: {suite} has nothing from {start} to {end}".replace(" 00:00:00", ""))
    if not feed.input.time_zone and any(
        start.hour and start == end for _, start, end in found.gaps
    ):
        print("A gap of one hour may be the clocks going forward. Set input.timeZone to tell.")
    for path in found.ignored:
        _say(f"{path}: ignored")
    if not found.deliveries:
        print("Found no deliveries.")


@app.command()
def report(
    data: Data = DEFAULT_DATA,
    lake: Lake = None,
    config: Config = None,
    table: TableName = None,
    first: First = None,
    last: Last = None,
    format: Annotated[Format, typer.Option(help="How to print the rows.")] = Format.TABLE,
) -> None:
    """Visitors, visits, page views, orders, units and revenue per day, by Adobe's rules."""
    from piste import adobe
    from piste.cli import results

    feed = _feed(config, table)
    results.show(
        lambda: adobe.report(data, feed, first=_day(first), last=_day(last), lake=lake), format
    )


def _load_once(
    source: str | None,
    data: Path,
    lake: str | None,
    feed: "Feed",
    first: date | None,
    last: date | None,
    workers: "Workers | None",
    told: "list[Outcome]",
) -> "list[Outcome]":
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from piste.adobe.loader import Loader, State
    from piste.lake import location

    console, outcomes = Console(stderr=True), []
    label = TextColumn("{task.description} {task.completed:,.0f} hits", markup=False)
    columns = (SpinnerColumn(), label, TimeElapsedColumn())
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=None)
        loader = Loader(
            source,
            location.Lake.of(data, lake),
            feed,
            lambda name, hits: bar.update(task, description=name, advance=hits),
            workers,
        )
        for outcome in loader.run(first, last):
            bar.reset(task, description="")
            outcomes.append(outcome)
            if outcome.state is State.LOADED:
                _say(" ".join([f"{outcome.name}: loaded {outcome.hits:,} hits.", *outcome.notes]))
            elif outcome.state is not State.UNCHANGED and outcome not in told:
                line = " ".join([f"{outcome.name}: {outcome.state}.", *outcome.notes])
                _say(line, problem=True)
    return outcomes


def _feed(config: Path | None, table: str | None) -> "Feed":
    from piste.adobe import Feed

    feed = Feed.read(config) if config else Feed()
    return feed.into(table) if table else feed


def _day(given: datetime | None) -> date | None:
    return given.date() if given else None


def _say(line: str, *, problem: bool = False) -> None:
    """File names come from outside, and must not drive the terminal."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    print(shown, file=sys.stderr if problem else sys.stdout, flush=True)
