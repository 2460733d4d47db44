"""Reads users' text and JSON, as they typed and saved it."""

import json
import unicodedata
from base64 import b64decode
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from piste.errors import PisteError

WRONG_QUOTES = "'\u2018\u2019\u201c\u201d\u201e"


class Fraction(float):
    """It keeps its spelling, in case the setting is text, such as the password 1.50."""

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __str__(self) -> str:
        return self._spelling


class Document(NamedTuple):
    """Settings that were given on the command line, and not in a file."""

    source: str
    """How an error names them."""
    values: Any


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PisteError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise PisteError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def from_base64(text: str) -> str:
    """In either alphabet, padded or wrapped or not. Raises `ValueError`."""
    packed = "".join(text.split()).rstrip("=").replace("-", "+").replace("_", "/")
    return b64decode(packed + "=" * (-len(packed) % 4), validate=True).decode("utf-8-sig")


def read_json(path: Path, fraction: Callable[[str], Any] = float) -> Any:
    try:
        return json.loads(read_text(path), parse_float=fraction)
    except json.JSONDecodeError as error:
        advice = cure(error.doc[error.pos :], "Correct the file.")
        raise PisteError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}). {advice}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise PisteError(f"{path} nests too deep or has a huge number. Correct it.") from error


def cure(from_fault: str, otherwise: str) -> str:
    """Names the characters that word processors and web pages slip in."""
    if from_fault.startswith(tuple(WRONG_QUOTES)):
        return f'Write plain double quotes (") in place of {from_fault[0]}.'
    if "\0" in from_fault[:2]:
        return "Save it as UTF-8."
    if not from_fault[:1].isascii():
        return f"Remove the character {unicodedata.name(from_fault[0], ascii(from_fault[0]))}."
    return otherwise
