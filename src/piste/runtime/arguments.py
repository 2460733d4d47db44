"""Snowplow's ways of giving a file on the command line: `file:PATH`, a path, or base64."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from piste import config
from piste.config import Document
from piste.errors import PisteError

_LONGEST_PATH_SHOWN = 200


def locate(argument: str, option: str) -> Path | Document:
    if argument.startswith("dynamodb:"):
        raise PisteError(f"{option} cannot read from DynamoDB. Save it to a file, and name that.")
    if argument.startswith("file:"):
        return Path(argument.removeprefix("file:").removeprefix("//"))
    if os.path.exists(argument):  # noqa: PTH110 - Path.exists raises on a very long name.
        return Path(argument)
    if text := _decoded(argument):
        source = f"The base64 of {option}"
        with suppress(ValueError, RecursionError):
            return Document(source, json.loads(text, parse_float=config.Fraction))
        return Document(source, config.parse_hocon(text, source, Path()))
    if len(argument) > _LONGEST_PATH_SHOWN:  # Not shown: it may hold a key.
        raise PisteError(f"{option} is neither a file that exists nor whole base64. Check it.")
    return Path(argument)


def config_file(argument: str | None) -> Document:
    if argument is None:
        return Document("--config", {})
    given = locate(argument, "--config")
    if isinstance(given, Path):
        given = Document(str(given), config.read_hocon(given))
    if not isinstance(given.values, dict):
        raise PisteError(f"{given.source} must be an object. Check what was encoded.")
    if not given.values:  # As after a failed template. Events would go to this machine's disk.
        raise PisteError(f"{given.source} has no settings. Fill it in, or leave out --config.")
    return given


def enrichments(argument: str | None) -> tuple[Path | None, tuple[Document, ...]]:
    """A folder, or else the configs in an `enrichments` array."""
    given = None if argument is None else locate(argument, "--enrichments")
    if not isinstance(given, Document):
        return given, ()
    items: Any = given.values.get("data") if isinstance(given.values, dict) else None
    if not isinstance(items, list):
        raise PisteError(f"{given.source} must hold an array of enrichments under data. Add it.")
    numbered = enumerate(items, 1)
    return None, tuple(Document(f"{given.source}, item {n}", item) for n, item in numbered)


def _decoded(argument: str) -> str | None:
    try:
        text = config.from_base64(argument)
    except ValueError:
        return None
    # Many a mistyped path is valid base64, but not of this.
    return text if any(mark in text for mark in "{=:") else None
