"""Decides which column of `events` holds each version of a schema."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from piste.iglu import columns
from piste.iglu.columns import BreakingChangeError, Struct, Type
from piste.iglu.resolver import Found, Resolver
from piste.iglu.validator import Validator
from piste.lake.table import widened
from piste.lake.values import Converter, arrow_type
from piste.model.schema_key import SchemaKey

ENTITY_PREFIX = "contexts_"
EVENT_PREFIX = "unstruct_event_"
VERSION_FIELD = "_schema_version"
MAX_SCHEMA_COLUMNS = 1000

_OWNER = b"piste.schema"


@dataclass(frozen=True)
class Version:
    """What the loader has worked out about one version of a schema."""

    found: Found
    type: Type
    converter: Converter
    breaks_its_model: bool

    @property
    def owner(self) -> bytes:
        key = self.found.key
        return f"{key.vendor}/{key.name}/{key.format}/{key.model}".encode()


class Versions:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._known: dict[tuple[SchemaKey, str], Version] = {}

    def get(self, uri: str, prefix: str) -> Version | None:
        """None if the schema cannot be found or used."""
        key = SchemaKey.parse(uri)
        found = self._resolver.resolve(key) if key else None
        if not isinstance(found, Found) or not isinstance(found.validator, Validator):
            return None
        version = self._known.get((found.key, prefix))
        if version is None or version.found is not found:
            version = self._known[found.key, prefix] = self._study(found, prefix)
        return version

    def _study(self, found: Found, prefix: str) -> Version:
        own = columns.column_type(found.schema)
        model = columns.merge_versions(
            columns.column_type(earlier.schema)
            for earlier in columns.earlier_versions(self._resolver, found.key)
            if isinstance(earlier.validator, Validator)
        )
        breaks = True
        with suppress(BreakingChangeError):
            columns.merge(model or own, own)
            breaks = False
        if prefix == ENTITY_PREFIX and isinstance(own, Struct):
            own = Struct({name: f for name, f in own.fields.items() if name != VERSION_FIELD})
        return Version(found, own, Converter(own), breaks)


class Placement:
    """The table's schema columns, as one batch extends them."""

    def __init__(self, schema: pa.Schema) -> None:
        self.fields: dict[str, pa.Field] = {
            field.name: field for field in schema if _OWNER in (field.metadata or {})
        }

    def place(self, version: Version, prefix: str) -> str | None:
        """The version's column, widened to hold it, or None if it cannot have one."""
        wanted = arrow_type(version.type)
        if prefix == ENTITY_PREFIX:
            if isinstance(version.type, Struct):
                wanted = pa.struct([(VERSION_FIELD, pa.string()), *wanted])
            wanted = pa.list_(wanted)

        name = prefix + version.found.key.column_suffix
        if name in self.fields and self.fields[name].metadata[_OWNER] != version.owner:
            return None
        if not version.breaks_its_model and self._claim(name, wanted, version):
            return name
        name += columns.recovered_suffix(version.found)
        return name if self._claim(name, wanted, version) else None

    def _claim(self, name: str, wanted: pa.DataType, version: Version) -> bool:
        field = pa.field(name, wanted, metadata={_OWNER: version.owner})
        if name not in self.fields:
            if len(self.fields) >= MAX_SCHEMA_COLUMNS:
                return False
            self.fields[name] = field
        elif (union := widened(self.fields[name].type, wanted)) is not None:
            self.fields[name] = field.with_type(union)
        else:
            return False  # The schema was edited after its column was made.
        return True
