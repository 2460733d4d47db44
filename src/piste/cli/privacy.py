"""`piste erase` and `piste key`."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from piste.cli.options import DEFAULT_DATA, Data, Lake
from piste.errors import PisteError

if TYPE_CHECKING:
    from piste.recovery.erasure import Erasure

app = typer.Typer()

Ids = Annotated[list[str] | None, typer.Option(metavar="ID", help="May be repeated.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


@app.command()
def erase(
    user_id: Ids = None,
    domain_userid: Ids = None,
    network_userid: Ids = None,
    adobe_visitor_id: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="VISID_HIGH-VISID_LOW, or mcvisid.")
    ] = None,
    with_devices: Annotated[
        bool, typer.Option("--with-devices", help="Also the devices that only this user id used.")
    ] = False,
    data: Data = DEFAULT_DATA,
    lake: Lake = None,
    enrichments: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Enrich's folder, if it runs stand-alone.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    yes: Yes = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Remove a person from the lake and the streams, for good. It shows what would go, and asks."""
    from piste.runtime import privacy

    ids = (user_id, domain_userid, network_userid, adobe_visitor_id)
    person = privacy.Person(*(given or () for given in ids))
    run = partial(
        privacy.erase, person, data, with_devices=with_devices, lake=lake, enrichments=enrichments
    )
    if not (yes or dry_run):
        print(*_lines(run(dry_run=True), "Would erase", with_devices), sep="\n", file=sys.stderr)
        _confirm("Erase these, and refuse these ids from now on? It cannot be undone.")
    done = run(dry_run=dry_run)
    lines = _lines(done, "Would erase" if dry_run else "Erased", with_devices)
    print(dumps(asdict(done), indent=2) if json else "\n".join(lines))


@app.command()
def key(
    data: Data = DEFAULT_DATA,
    lake: Lake = None,
    seal: Annotated[bool, typer.Option("--seal", help="Seal failures from now on.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Give up a lost key.")] = False,
    yes: Yes = False,
) -> None:
    """Make or check the lake's privacy key, and say where it is."""
    from piste.runtime import privacy

    if replace and not yes:
        _confirm("Sealed failures will be lost, and erased people can come back. Replace the key?")
    print(privacy.make_key(data, lake=lake, seal=seal, replace=replace))


def _confirm(question: str) -> None:
    try:
        typer.confirm(question, abort=True, err=True)
    except typer.Abort:
        raise PisteError("Nothing has changed. Answer y, or give --yes.") from None


def _lines(found: "Erasure", verb: str, with_devices: bool) -> Iterator[str]:
    yield f"{verb}:"
    counts = {f"rows of {name}": count for name, count in found.rows.items()}
    counts |= {f"records of the {name} stream": count for name, count in found.records.items()}
    if found.shared_failures:
        counts["failures' parts, leaving other people's events"] = found.shared_failures
    if found.mentions:
        counts["mentions in other people's events, which are blanked"] = found.mentions
    yield from (f"  {count:>9,}  {what}" for what, count in counts.items())
    if found.anonymous_events:
        fate = "They are included." if with_devices else "They go only with --with-devices."
        yield f"Anonymous events on this user's own devices: {found.anonymous_events:,}. {fate}"
    if found.shared_devices:
        yield f"Device ids shared with other people, and so kept: {found.shared_devices:,}."
    yield "Out of reach:"
    yield from (f"  {place}" for place in found.out_of_reach)
