"""Writes the settings reference from the models: `python -m piste.runtime.reference`."""

import inspect
from collections.abc import Iterator
from datetime import timedelta
from typing import Literal, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic_core import to_json

from piste.config import model_in
from piste.runtime.options import UpSettings
from piste.streams.endpoint import Endpoint, endpoints

COMMAND = "python -m piste.runtime.reference > docs/settings.md"

_INTRODUCTION = f"""\
<!-- Generated from the settings models. Regenerate with: {COMMAND} -->

# Settings

Settings are [HOCON](config.md). The file of `piste up` has a block for each of the
first sections. `piste collect`, `piste enrich` and `piste load` each read their own block, with or
without its wrapper, and the keys of their [streams](#a-stream-of-any-type).
[Deployment](deployment.md) shows where those go.
"""
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def page() -> str:
    parts = [_INTRODUCTION]
    for name, field in UpSettings.model_fields.items():
        if model := model_in(field.annotation):
            parts.append(f"## `{field.alias or name}`\n\n{_table(_rows(model))}")
    common = list(_rows(Endpoint))
    parts.append(f"## A stream of any type\n\n{_table(iter(common))}")
    for kind, model in endpoints().items():
        own = (row for row in _rows(model) if row not in common)
        parts.append(f"## `type = {kind}`\n\n{inspect.getdoc(model)}\n\n{_table(own)}")
        if model.SPELLINGS:
            pairs = (f"`{theirs}` for `{ours}`" for theirs, ours in model.SPELLINGS.items())
            parts.append(f"Also read: {', '.join(pairs)}.\n")
        if model.WITHOUT_EFFECT:
            keys = ", ".join(f"`{key}`" for key in model.WITHOUT_EFFECT)
            parts.append(f"Accepted, with no effect: {keys}.\n")
    return "\n".join(parts)


def _table(rows: Iterator[str]) -> str:
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows, ""])


def _rows(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        meaning = " ".join(filter(None, (field.description, _choices(field.annotation))))
        meaning = meaning.replace("|", "\\|")
        if inner := model_in(field.annotation):
            if meaning:
                yield f"| `{key}` | | {meaning} |"
            many = get_origin(field.annotation) in (list, tuple)
            yield from _rows(inner, f"{key}[]." if many else f"{key}.")
        else:
            default = field.get_default(call_default_factory=True)
            shown = "required" if field.is_required() else _shown(default)
            yield f"| `{key}` | {shown} | {meaning} |"


def _choices(annotation: object) -> str:
    if get_origin(annotation) is Literal:
        return f"One of {', '.join(f'`{choice}`' for choice in get_args(annotation))}."
    return next(filter(None, map(_choices, get_args(annotation))), "")


def _shown(default: object) -> str:
    if default is None:
        return "unset"
    if isinstance(default, SecretStr):
        default = default.get_secret_value()
    if not isinstance(default, timedelta):
        return f"`{to_json(default).decode()}`"
    for unit, seconds in _UNITS:
        count, rest = divmod(default.total_seconds(), seconds)
        if count and not rest:
            return f"`{count:.0f} {unit}{'s' * (count != 1)}`"
    return f"`{default.total_seconds() * 1000:.0f} ms`"


if __name__ == "__main__":
    print(page(), end="")
