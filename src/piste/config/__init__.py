"""Reads users' HOCON and JSON files into settings models."""

import json
import re
import unicodedata
from base64 import b64decode
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from piste.errors import PisteError, suggestion

WRONG_QUOTES = "'\u2018\u2019\u201c\u201d\u201e"

_CENTURY_SECONDS = 36_525 * 86_400
_UNIT_SECONDS = {
    **dict.fromkeys(("ns", "nano", "nanos", "nanosecond", "nanoseconds"), 1e-9),
    **dict.fromkeys(("us", "micro", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("", "ms", "milli", "millis", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "second", "seconds"), 1),
    **dict.fromkeys(("m", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86_400),
    **dict.fromkeys(("mo", "month", "months"), 30 * 86_400),
    **dict.fromkeys(("y", "year", "years"), 365 * 86_400),
}
# A substitution, a comment, or a comma after the last item.
_BEYOND_JSON = re.compile(r"\$\{|(^|[\s,{[])(//|#)|,\s*[}\]]")


def _duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f} seconds"
    match = re.fullmatch(r"(\d*\.?\d+)[ .]*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in _UNIT_SECONDS:
        raise ValueError(f'{value} is not a duration; write one such as "30 seconds" or "7 days"')
    if (seconds := float(match[1]) * _UNIT_SECONDS[match[2]]) > _CENTURY_SECONDS:
        raise ValueError("the duration must be from zero to a hundred years")
    return timedelta(seconds=seconds)


Duration = Annotated[timedelta, BeforeValidator(_duration)]
"""A HOCON duration. A bare number is milliseconds."""


def _splits(url: str) -> str:
    try:
        _ = urlsplit(url).port
    except ValueError:
        raise ValueError("not a valid URL; check the port, and percent-encode a password") from None
    return url


Url = Annotated[str, AfterValidator(_splits)]


class Settings(BaseModel):
    """A block of settings: camelCase keys in files, and no key that is silently ignored."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        coerce_numbers_to_str=True,
    )


class OneOf(Settings):
    """Exactly one of its optional keys must be given."""

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        optional = {n: it for n, it in type(self).model_fields.items() if not it.is_required()}
        if sum(getattr(self, name) is not None for name in optional) != 1:
            keys = " or ".join(str(it.alias) for it in optional.values())
            raise ValueError(f"give either {keys}")
        return self


class Fraction(float):
    """It keeps its spelling, in case the setting is text, such as the password 1.50."""

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __str__(self) -> str:
        return self._spelling


S = TypeVar("S", bound=BaseModel)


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
        cure = _cure(error.doc[error.pos :], "Correct the file.")
        raise PisteError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}). {cure}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise PisteError(f"{path} nests too deep or has a huge number. Correct it.") from error


def read_document(path: Path) -> Any:
    """A resolver or an enrichment: HOCON, or JSON, which Snowplow reads as HOCON too."""
    if path.suffix.lower() in (".hocon", ".conf"):
        return read_hocon(path)
    try:
        return read_json(path, Fraction)
    except PisteError:
        if not _BEYOND_JSON.search(read_text(path)):
            raise
    return read_hocon(path)


def read_hocon(path: Path) -> dict[str, Any]:
    return parse_hocon(read_text(path), path, path.parent)


def parse_hocon(text: str, source: object, folder: Path) -> dict[str, Any]:
    """`folder` is where included files are looked for."""
    # Imported here because it is slow to load, and most runs have no config file.
    from pyhocon import ConfigException
    from pyparsing import ParseBaseException

    from piste.config import hocon

    try:
        return hocon.parse(text, str(folder))
    except ParseBaseException as error:
        cure = _cure(error.pstr[error.loc :], "Check its braces and quotes.")
        raise PisteError(f"{source}, line {error.lineno}: not valid HOCON. {cure}") from error
    except UnicodeDecodeError as error:
        raise PisteError(
            f"{source} includes a file that is not UTF-8. Save it as UTF-8."
        ) from error
    except (ConfigException, OSError, AttributeError, ValueError, RecursionError) as error:
        raise PisteError(f"{source}: not a usable HOCON object ({error}).") from error


def _cure(from_fault: str, otherwise: str) -> str:
    """Names the characters that word processors and web pages slip in."""
    if from_fault.startswith(tuple(WRONG_QUOTES)):
        return f'Write plain double quotes (") in place of {from_fault[0]}.'
    if "\0" in from_fault[:2]:
        return "Save it as UTF-8."
    if not from_fault[:1].isascii():
        return f"Remove the character {unicodedata.name(from_fault[0], ascii(from_fault[0]))}."
    return otherwise


def parse(
    model: type[S],
    values: object,
    source: object,
    spell: Callable[[tuple[str, ...]], tuple[str, ...]] = tuple,
    also: Collection[str] = (),
) -> S:
    """Check `values` against a model. `source` is how an error names where they came from.

    For values that were rearranged, `spell` gives a key as the file has it, and `also` holds the
    file's valid keys that the model lacks.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = (
            _explain(model, problem, ".".join(spell(tuple(map(str, problem["loc"])))), also)
            for problem in error.errors()
        )
        raise PisteError(f"{source}: {' '.join(problems)}") from error


def _explain(model: type[BaseModel], problem: ErrorDetails, key: str, also: Collection[str]) -> str:
    key = key or "the file"
    if problem["type"] == "extra_forbidden":
        *parents, name = problem["loc"]
        valid = {*_keys_under(model, parents), *(() if parents else also)}
        return f"{key} is not a setting. {suggestion(str(name), valid)}"
    if problem["type"] == "missing":
        return f"{key} is missing."
    if problem["type"] == "model_type":
        return f"{key} must be an object."
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}."


def _keys_under(model: type[BaseModel], parents: list[int | str]) -> Mapping[str, Any]:
    keys = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    for depth, parent in enumerate(parents):
        if parent in keys and (inner := model_in(keys[str(parent)])):
            return _keys_under(inner, parents[depth + 1 :])
    return keys


def model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)
