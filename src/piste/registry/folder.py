"""A folder of schema files: finding them, and checking each against its path and its siblings."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from piste import config
from piste.errors import PisteError
from piste.iglu import described, history
from piste.iglu.findings import Finding, Level
from piste.iglu.lint import UNKNOWN_KEYWORD, lint
from piste.iglu.linters import ADVICE
from piste.iglu.usable import FORCEABLE
from piste.model import jsontext
from piste.model.schema_key import SchemaKey

BREAKING_CHANGE = "breakingChange"
SKIPPABLE = (*ADVICE, UNKNOWN_KEYWORD, *FORCEABLE, BREAKING_CHANGE)

_OTHER_FORMATS = ("avro", "thrift")
_VERSION = r"\d+([-._]\d+)+"
_MAX_DEPTH = 100  # The most that a registry can be set to accept.


@dataclass(frozen=True)
class SchemaFile:
    path: Path
    key: SchemaKey | None
    document: Any
    faults: list[Finding]
    """What is wrong with it as a file. A registry would not notice these."""


def root_of(folder: Path) -> Path:
    """A static registry's `schemas` folder, or the folder itself."""
    return folder / "schemas" if (folder / "schemas").is_dir() else folder


def read_schema(path: Path) -> Any:
    text = config.read_text(path).encode()
    try:
        document = config.read_json(path)
        # Python's parser also takes NaN, and any depth that its stack can bear.
        jsontext.decode_within(text, _MAX_DEPTH)
    except (ValueError, RecursionError) as error:
        reason, _, byte = str(error).partition(" (byte ")
        line = f", line {len(text[: int(byte.rstrip(')')) + 1].splitlines())}" if byte else ""
        raise PisteError(f"{path}{line}: not usable JSON ({reason}). Correct the file.") from error
    return document


def read_folder(folder: Path, *, may_be_empty: bool = False) -> list[SchemaFile]:
    """Every schema in a folder, or one file, in version order."""
    root = root_of(folder)
    paths = [root] if root.is_file() else [p for p in root.rglob("*") if _is_schema(p, root)]
    if not paths and not may_be_empty:
        raise PisteError(
            f"{folder} {'holds no schemas' if folder.exists() else 'does not exist'}. "
            "Name a folder that holds VENDOR/NAME/jsonschema/VERSION files."
        )
    first_paths: dict[SchemaKey, Path] = {}
    files = [_read(path, first_paths) for path in sorted(paths)]
    return sorted(files, key=lambda file: file.key or ())


def lint_folder(folder: Path) -> Iterator[tuple[SchemaFile, list[Finding]]]:
    earlier: dict[tuple[str, ...], dict[SchemaKey, Any]] = defaultdict(dict)
    files = read_folder(folder)
    keys = [file.key for file in files if file.key]
    for file in files:
        unreadable = file.document is None and file.faults
        findings = [] if unreadable else lint(file.document)
        if (key := file.key) and folder.is_dir():
            usable = all(it.check not in ("syntax", "complexity") for it in findings)
            versions = earlier[key[:3]]
            versions[key] = file.document if usable else None
            findings = [*_history(key, versions, keys), *findings]
        yield file, file.faults + findings


def _history(
    key: SchemaKey, versions: dict[SchemaKey, Any], keys: list[SchemaKey]
) -> Iterator[Finding]:
    if needed := history.missing_predecessor(key, versions):
        message = f"{needed.version} is missing; add it, or renumber this version"
        yield Finding(Level.ERROR, "versionGap", "/self/version", message)
    if versions[key] and (fault := history.superseding_fault(key, versions[key], keys)):
        yield Finding(Level.ERROR, "supersedes", f"/{described.SUPERSEDES}", fault)
    model = [it for other, it in versions.items() if it and key.at(0, 0) <= other < key]
    if versions[key] and (broken := history.column_break(versions[key], model)):
        instead = history.next_model([other for other in keys if other[:3] == key[:3]])
        message = f"{broken}, so it cannot share its model's column; make it {instead.version}"
        yield Finding(Level.ERROR, BREAKING_CHANGE, "/", message)


def _is_schema(path: Path, root: Path) -> bool:
    """Leaves out hidden files, notes, other languages, and a static registry's version lists."""
    if any(part.startswith(".") for part in path.relative_to(root).parts) or not path.is_file():
        return False
    if path.parent.name in _OTHER_FORMATS:
        return described.META.encode() in path.read_bytes()
    # A misnamed version, such as 1-0-0.txt, is kept so that it is reported.
    misnamed = path.parent.name == "jsonschema" and re.fullmatch(rf"v?{_VERSION}\.?\w*", path.name)
    return path.suffix.lower() == ".json" or bool(misnamed or re.fullmatch(_VERSION, path.name))


def _read(path: Path, first_paths: dict[SchemaKey, Path]) -> SchemaFile:
    try:
        document = read_schema(path)
    except PisteError as error:
        problem = str(error).removeprefix(str(path)).lstrip(",: ")
        return SchemaFile(path, None, None, [Finding(Level.ERROR, "json", "/", problem)])
    faults = []
    if key := described.key_in(document):
        place = re.sub(r"(?i)\.json$", "", os.path.normpath(path.absolute()))
        if not place.endswith(f"/{key.path}"):
            message = f"self says {key.path}; move the file there, or correct self"
            faults.append(Finding(Level.ERROR, "path", "/self", message))
        elif first_paths.setdefault(key, path) != path:
            message = f"{first_paths[key]} is the same version; remove one"
            faults.append(Finding(Level.ERROR, "path", "/self", message))
    return SchemaFile(path, key, document, faults)
