"""`piste schemas lint`, `push`, `pull` and `diff`."""

import re
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from piste.cli.options import DEFAULT_DATA
from piste.errors import PisteError, suggestion

_LOCAL_REGISTRY = "http://127.0.0.1:8081"


def _not_a_url(folder: Path) -> Path:
    """Or `pull URL` would copy the default registry into a folder of that name."""
    if folder.parts[:1] in (("http:",), ("https:",)):
        raise PisteError("DIR is a URL. Name the folder first, and the registry after it.")
    return folder


Folder = Annotated[
    Path, typer.Argument(metavar="DIR", callback=_not_a_url, help="A folder of schemas.")
]
Url = Annotated[str, typer.Argument(metavar="URL", help="The registry.")]
Key = Annotated[
    str | None, typer.Argument(metavar="KEY", envvar="IGLU_API_KEY", help="An API key.")
]
Data = Annotated[
    Path, typer.Option(metavar="DIR", help="Without KEY, use the super key that piste up put here.")
]

app = typer.Typer(
    help="Check, compare and copy schemas.", no_args_is_help=True, rich_markup_mode=None
)


class FailOn(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@app.command()
def lint(
    folder: Folder,
    skip_checks: Annotated[str, typer.Option(metavar="A,B", help="Checks to leave out.")] = "",
    skip_schemas: Annotated[str, typer.Option(metavar="URI,URI", help="Schemas to skip.")] = "",
    fail_on: Annotated[FailOn, typer.Option(help="The mildest level that fails.")] = FailOn.INFO,
) -> None:
    """Check schema files, offline."""
    from piste.iglu.findings import Level
    from piste.registry.folder import SKIPPABLE, lint_folder

    checks, uris = _items(skip_checks), _items(skip_schemas)
    for check in checks - set(SKIPPABLE):
        raise PisteError(f"--skip-checks cannot skip {check}. {suggestion(check, SKIPPABLE)}")
    files, counts = 0, Counter[Level]()
    for file, findings in lint_folder(folder):
        if not (file.key and file.key.uri in uris):
            files += 1
            for level, check, pointer, message in findings:
                if check not in checks:
                    counts[level] += 1
                    print(f"{file.path}: {level} {pointer}: {message} [{check}]")
    print(f"{files} checked: " + ", ".join(f"{counts[level]} {level}" for level in Level))
    failing = [*Level][: [*FailOn].index(fail_on) + 1]
    raise typer.Exit(any(counts[level] for level in failing))


@app.command()
def push(
    folder: Folder,
    url: Url = _LOCAL_REGISTRY,
    key: Key = None,
    public: Annotated[bool, typer.Option("--public", help="Let anyone read them.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Import a history that has breaking changes.")
    ] = False,
    data: Data = DEFAULT_DATA,
) -> None:
    """Publish a folder's schemas in version order. Safe to repeat."""
    from piste.registry import transfer
    from piste.registry.client import Client
    from piste.registry.transfer import Result

    found = _key(url, key, data)
    client = Client(url, found)  # First, or a mistyped URL would be reported as a missing key.
    if found is None:
        raise PisteError(
            "Publishing needs a key. Give it after the URL or in IGLU_API_KEY, "
            "or for a piste up on this machine, give its --data."
        )
    counts = Counter[Result]()
    for outcome in transfer.push(folder, client, public=public, force=force):
        counts[outcome.result] += 1
        if outcome.result is not Result.UNCHANGED:
            print(f"{outcome.result} {outcome.subject}", *outcome.reasons, sep="\n  ")
    print(", ".join(f"{counts[result]} {result}" for result in Result))
    raise typer.Exit(Result.REFUSED in counts)


@app.command()
def pull(
    folder: Folder, url: Url = _LOCAL_REGISTRY, key: Key = None, data: Data = DEFAULT_DATA
) -> None:
    """Write a registry's schemas into a folder, with a note of which are public."""
    from piste.registry import transfer
    from piste.registry.client import Client

    found = _key(url, key, data)
    count, partly_public = transfer.pull(folder, Client(url, found))
    for name in partly_public:
        print(
            f"{name} has both public versions and others, so push will make them all private. "
            f"To make them public, add it to {transfer.VISIBILITY_FILE}."
        )
    print(f"{count} pulled into {folder}" + ("" if found else "; private schemas need a key"))


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A schema file.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Its next version.")],
) -> None:
    """Show what changed between two schemas, and which version the new one needs."""
    from piste.iglu import described
    from piste.iglu.diff import diff

    before = _comparable(old)
    changes = diff(before, _comparable(new))
    for bump, place, text in changes:
        print(f"{bump.name:8}  {place}: {text}")
    if not changes:
        print("No changes.")
        return
    needed, key = max(change.bump for change in changes), described.key_in(before)
    versions = f": {key.version} -> {needed.after(key).version}" if key else ""
    print(f"Needs a new {needed.name}{versions}")


def _items(text: str) -> set[str]:
    return set(text.replace(",", " ").split())


def _comparable(path: Path) -> Any:
    from piste.iglu.lint import is_sound
    from piste.registry.folder import read_schema

    if not is_sound(document := read_schema(path)):
        raise PisteError(f"{path} is not a valid schema. See why with: piste schemas lint {path}")
    return document


def _key(url: str, given: str | None, data: Path) -> str | None:
    from piste.registry.permissions import read_super_key, require_key

    if given:
        return require_key(given, "The key")
    # The key of `piste up` must never be sent to another machine.
    local = re.fullmatch(r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/.*)?", url)
    return read_super_key(data) if local else None
