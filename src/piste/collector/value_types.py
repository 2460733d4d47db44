"""Kinds of value in the collector's settings. They keep what goes into a header well formed."""

from typing import Annotated

from pydantic import BeforeValidator, Field
from pydantic_core import PydanticUseDefault

Port = Annotated[int, Field(ge=0, le=65535)]
Domain = Annotated[str, Field(pattern=r"^[A-Za-z0-9.-]+$")]
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_!#$%&'*+.^`|~-]+$")]
"""The name of a header or a cookie."""

Text = Annotated[
    str,
    BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value),
]
"""As in HOCON, where a bare `true` or `1` can stand for a string."""

HeaderValue = Annotated[Text, Field(pattern=r"^[ -~]*$")]


def _default_if_blank(value: object) -> object:
    if value in ("", None):
        raise PydanticUseDefault
    return value


MayBeBlank = BeforeValidator(_default_if_blank)
"""Templates leave `""` where a feature is not used."""
