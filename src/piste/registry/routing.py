"""How a route is declared, and what its handler is given.

Handlers are plain functions that run in a thread, so they may wait for the database.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from piste.iglu.described import MAX_NAME_LENGTH
from piste.model import jsontext
from piste.model.schema_key import SchemaKey
from piste.registry.database import Database
from piste.registry.permissions import Permission
from piste.registry.replies import RefusedError, Reply
from piste.registry.settings import RegistrySettings

PREFIX = "/api"

_NAME = f"[A-Za-z0-9_-]{{1,{MAX_NAME_LENGTH}}}"
SEGMENTS = {
    "vendor": f"[A-Za-z0-9_.-]{{1,{MAX_NAME_LENGTH}}}",
    "name": _NAME,
    "format": _NAME,
    "version": "[^/]+",
    "model": "[0-9]{1,9}",
    "draft": "[0-9]{1,9}",
    "group": "(?:schemas|drafts|auth|validation|meta)",
}


@dataclass(frozen=True)
class Call:
    settings: RegistrySettings
    database: Database
    super_key: str | None
    permission: Permission
    path: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes

    def flag(self, name: str) -> bool:
        value = self.query.get(name, "false").lower()
        if value not in ("true", "false"):
            raise RefusedError(400, f"{name} must be true or false")
        return value == "true"

    def key(self) -> SchemaKey:
        if key := SchemaKey.parse("iglu:{vendor}/{name}/{format}/{version}".format(**self.path)):
            return key
        problem = f"Cannot parse version part '{self.path['version']}' as SchemaVer"
        raise RefusedError(400, f"{problem}, INVALID_SCHEMAVER")

    def exact_json(self) -> Any:
        """The body, with fractions as `Decimal`."""
        with _json_errors():
            return jsontext.decode_within(
                self.body.removeprefix(BOM_UTF8), self.settings.max_json_depth
            )

    def json(self) -> Any:
        """The body, with fractions as floats."""
        self.exact_json()  # For its limit on nesting.
        with _json_errors():
            return msgspec.json.decode(self.body.removeprefix(BOM_UTF8))

    def require_writer(self, vendor: str) -> None:
        if not self.permission.may_write(vendor):
            hint = f"Send a write key for {vendor} in the apikey header."
            raise RefusedError(403, "Authentication error: not authorized", hint=hint)


Handler = Callable[[Call], Reply]


@dataclass(frozen=True)
class Route:
    """The handler's docstring and these fields are also the OpenAPI document."""

    method: str
    template: str
    handler: Handler
    statuses: Sequence[int] = (200,)
    query: Sequence[str] = ()
    body: str | None = None
    cached: bool = False

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        groups = {name: f"(?P<{name}>{pattern})" for name, pattern in SEGMENTS.items()}
        return re.compile(PREFIX + self.template.replace(".", r"\.").format(**groups) + "/?")


@contextmanager
def _json_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise RefusedError(400, f"The body is not usable JSON: {error}") from error
