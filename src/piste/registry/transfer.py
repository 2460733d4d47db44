"""Copies schemas between a folder and a registry."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from piste import config
from piste.errors import PisteError
from piste.iglu import described
from piste.iglu.described import SUPERSEDED_BY, SUPERSEDES
from piste.iglu.findings import Finding
from piste.iglu.lint import lint
from piste.iglu.validator import Schema
from piste.model import jsontext
from piste.model.schema_key import SchemaKey
from piste.registry.client import Client
from piste.registry.folder import SchemaFile, read_folder, root_of

VISIBILITY_FILE = ".public.json"
"""Lists each public `vendor/name`. Hidden, so that igluctl does not take it for a schema."""


class Result(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    REFUSED = "refused"


class Outcome(NamedTuple):
    result: Result
    subject: str
    reasons: tuple[str, ...] = ()


class Pulled(NamedTuple):
    schemas: int
    partly_public: list[str]
    """Names with a public version, and one that is private or only in the folder. Kept private."""


def push(folder: Path, client: Client, *, public: bool, force: bool) -> Iterator[Outcome]:
    """Publish in version order, leaving alone what is already there."""
    files, public_names = read_folder(folder), _read_visibility(root_of(folder))
    client.check_key()
    present, public_uris = client.schemas(), client.public_uris()
    superseded = _superseded(files)
    for file in files:
        if file.faults or (key := file.key) is None:
            errors = file.faults or lint(file.document)
            yield Outcome(Result.REFUSED, str(file.path), _errors(map(Finding._asdict, errors)))
            continue
        document = config.read_json(file.path, jsontext.exact_number)  # With every digit.
        if key in superseded:
            document = {SUPERSEDES: superseded[key]} | document
        is_public = public or _name(key) in public_names
        same = key in present and _content(present[key]) == _content(document)
        if same and is_public == (key.uri in public_uris):
            yield Outcome(Result.UNCHANGED, key.uri)
            continue
        status, answer = client.put(key, document, public=is_public, force=force)
        if status in (200, 201):
            yield Outcome(Result.CREATED if status == 201 else Result.UPDATED, key.uri)
        elif same and status == 409:
            state, cure = ("private", "without") if is_public else ("public", "with")
            reason = f"It is already published as {state}. Push it {cure} --public."
            yield Outcome(Result.REFUSED, str(file.path), (reason,))
        else:
            yield Outcome(Result.REFUSED, str(file.path), _reasons(status, answer))


def pull(folder: Path, client: Client) -> Pulled:
    """Write every readable schema, and which of them are public."""
    client.check_key()
    documents, public_uris = client.schemas(), client.public_uris()
    root = root_of(folder)
    public = {_name(key) for key in documents if key.uri in public_uris}
    private = {_name(key) for key in documents if key.uri not in public_uris}
    # Without a key, the private versions that an earlier pull wrote here go unseen.
    held = {file.key for file in read_folder(folder, may_be_empty=True) if file.key}
    noted = _read_visibility(root)
    private |= {_name(key) for key in held - documents.keys()} - noted
    public_names = (noted | public) - private
    for key, document in documents.items():
        suffixed = root / f"{key.path}.json"
        _write(suffixed if suffixed.is_file() else root / key.path, document)
    _write(root / VISIBILITY_FILE, sorted(public_names))
    return Pulled(len(documents), sorted(public & private))


def _superseded(files: list[SchemaFile]) -> dict[SchemaKey | None, list[str]]:
    """Iglu Server 0.10 records only this end of the link, which a registry drops on upload."""
    by_successor = defaultdict(list)
    for file in files:
        if file.key and SUPERSEDED_BY in file.document:
            successor = described.with_version(file.key, file.document[SUPERSEDED_BY])
            by_successor[successor].append(file.key.version)
    return by_successor


def _content(document: Schema) -> bytes:
    """As text, because to Python `true` equals `1`."""
    content = described.body_of(document) | {SUPERSEDES: document.get(SUPERSEDES, [])}
    return msgspec.json.Encoder(decimal_format="number", order="sorted").encode(content)


def _reasons(status: int, answer: Any) -> tuple[str, ...]:
    if not isinstance(answer, dict):
        return (f"The registry answered {status}.",)
    hint = [answer["hint"]] if "hint" in answer else []
    return (f"{status}: {answer.get('message')}", *_errors(answer.get("report", [])), *hint)


def _errors(report: Any) -> tuple[str, ...]:
    return tuple(f"{it['pointer']}: {it['message']}" for it in report if it["level"] == "ERROR")


def _name(key: SchemaKey) -> str:
    return f"{key.vendor}/{key.name}"


def _read_visibility(root: Path) -> set[str]:
    file = root / VISIBILITY_FILE
    names = config.read_json(file) if file.is_file() else []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise PisteError(f'{file} must be a list such as ["com.acme/click"]. Correct the file.')
    return set(names)


def _write(file: Path, value: Any) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(msgspec.json.format(jsontext.encode(value), indent=2) + b"\n")
    except OSError as error:
        raise PisteError(
            f"Cannot write {file}: {error.strerror}. Choose another folder."
        ) from error
