"""Iglu's name for one version of a schema, and the self-describing values that carry it."""

import re
from functools import lru_cache
from typing import Any, NamedTuple, Self

import msgspec

_URI = re.compile(
    r"iglu:([\w.-]+)/([\w-]+)/([\w-]+)/([1-9]\d{0,8})-(0|[1-9]\d{0,8})-(0|[1-9]\d{0,8})", re.ASCII
)
_MAX_URI_LENGTH = 512


class SchemaKey(NamedTuple):
    vendor: str
    name: str
    format: str
    model: int
    revision: int
    addition: int

    @staticmethod
    def parse(uri: str) -> "SchemaKey | None":
        return _parse(uri) if len(uri) <= _MAX_URI_LENGTH else None

    @property
    def version(self) -> str:
        return f"{self.model}-{self.revision}-{self.addition}"

    @property
    def path(self) -> str:
        return f"{self.vendor}/{self.name}/{self.format}/{self.version}"

    @property
    def uri(self) -> str:
        return f"iglu:{self.path}"

    @property
    def column_suffix(self) -> str:
        """What follows `contexts_` or `unstruct_event_` in the name of the model's column."""
        name = re.sub(r"(?<=[^A-Z_])(?=[A-Z])", "_", self.name.replace("-", "_"))
        return re.sub(r"[.-]", "_", f"{self.vendor}_{name}_{self.model}").lower()

    def at(self, revision: int, addition: int) -> Self:
        """Another version of the same model."""
        return self._replace(revision=revision, addition=addition)


@lru_cache(maxsize=4096)
def _parse(uri: str) -> SchemaKey | None:
    match = _URI.fullmatch(uri)
    # A vendor of dots would climb out of a registry's folder or URL.
    if not match or not match[1].strip("."):
        return None
    return SchemaKey(match[1], match[2], match[3], int(match[4]), int(match[5]), int(match[6]))


class Entity(msgspec.Struct):
    """A JSON value and the URI of its schema."""

    schema: str
    data: Any


def snowplow_uri(name: str, version: str) -> str:
    return f"iglu:com.snowplowanalytics.snowplow/{name}/jsonschema/{version}"
