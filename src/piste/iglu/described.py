"""The labels that make a JSON Schema self-describing, and the body that they wrap."""

from typing import Any

from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey

META = "http://iglucentral.com/schemas/com.snowplowanalytics.self-desc/schema/jsonschema/1-0-0#"
SUPERSEDES = "$supersedes"
SUPERSEDED_BY = "$supersededBy"
LABELS = ("$schema", SUPERSEDED_BY, SUPERSEDES, "self")
MAX_NAME_LENGTH = 128

_PARTS = ("vendor", "name", "format", "version")


def key_in(document: Any) -> SchemaKey | None:
    """The key that a schema's `self` gives, or None if it is absent or malformed."""
    label = document.get("self") if isinstance(document, dict) else None
    if not isinstance(label, dict) or label.keys() != set(_PARTS):
        return None
    parts = [label[part] for part in _PARTS]
    if not all(isinstance(part, str) and len(part) <= MAX_NAME_LENGTH for part in parts):
        return None
    return SchemaKey.parse("iglu:" + "/".join(parts))


def self_of(key: SchemaKey) -> dict[str, str]:
    return {part: getattr(key, part) for part in _PARTS}


def body_of(document: Schema) -> Schema:
    return {keyword: value for keyword, value in document.items() if keyword not in LABELS}


def with_version(key: SchemaKey, version: object) -> SchemaKey | None:
    """Another version of the same schema, or None if `version` is not one."""
    return SchemaKey.parse(f"iglu:{key.vendor}/{key.name}/{key.format}/{version}")
