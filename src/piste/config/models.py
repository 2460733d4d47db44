"""What settings models are made of, and errors that name the key at fault."""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import Annotated, Any, Self, TypeVar, get_args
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

S = TypeVar("S", bound=BaseModel)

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


def take(values: dict[str, Any], key: str) -> Any:
    """Remove a dotted key, and its block if that leaves it empty."""
    block, _, inner = key.partition(".")
    if not inner:
        return values.pop(block, None)
    if not isinstance(values.get(block), dict):
        return None
    rest = dict(values.pop(block))
    value = take(rest, inner)
    if rest:
        values[block] = rest
    return value
