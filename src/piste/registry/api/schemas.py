"""`/api/schemas`: list, get, publish and delete."""

from collections.abc import Callable, Iterable
from typing import Any

from piste.iglu import described
from piste.iglu.findings import Finding, Level
from piste.iglu.lint import lint
from piste.iglu.usable import FORCEABLE
from piste.iglu.validator import Schema
from piste.model import jsontext
from piste.model.schema_key import SchemaKey
from piste.registry import publishing, schemas, webhooks
from piste.registry.database import KeyStart
from piste.registry.replies import RefusedError, Reply, json_reply, message
from piste.registry.routing import Call, Route
from piste.registry.schemas import Stored

NOT_CONFORMING = "The schema does not conform to a JSON Schema v4 specification"
REPRESENTATIONS: dict[str, Callable[[Stored], Any]] = {
    "uri": lambda stored: stored.key.uri,
    "canonical": Stored.canonical,
    "meta": Stored.with_metadata,
}


def list_schemas(call: Call) -> Reply:
    """List the schemas that the key may read."""
    show = _representation(call, "uri")
    start: KeyStart = tuple(call.path[p] for p in ("vendor", "name") if p in call.path)
    if "model" in call.path:
        start += ("jsonschema", int(call.path["model"]))
    with call.database.read() as connection:
        found = [stored for stored in schemas.find(connection, start) if _visible(call, stored)]
    if start and not found:
        raise RefusedError(404, "No schemas available")
    if "model" in call.path:
        found.sort(key=lambda stored: stored.key)  # Clients refuse any other order.
    return json_reply([*map(show, found)])


def get_schema(call: Call) -> Reply:
    """Get one schema."""
    return json_reply(_representation(call, "canonical")(readable(call, call.key())))


def post_schema(call: Call) -> Reply:
    """Publish a self-describing schema."""
    document = call.json()
    return _publish(call, _key_in(document), document)


def put_schema(call: Call) -> Reply:
    """Publish a schema under the key in the path. Its self and $schema may be left out."""
    key, document = call.key(), call.json()
    if isinstance(document, dict):
        document = {"$schema": described.META, "self": described.self_of(key)} | document
    if (own := _key_in(document)) != key:
        raise RefusedError(
            400,
            "Mismatch: the schema metadata does not match the payload and URI",
            uriSchemaKey=key.uri,
            payloadSchemaKey=own.uri,
        )
    return _publish(call, key, document)


def delete_schema(call: Call) -> Reply:
    """Delete a schema. Needs the super key, and patchesAllowed."""
    key = call.key()
    if not call.permission.is_super:
        raise RefusedError(401, "Not enough permissions")
    if not call.settings.patches_allowed:
        raise RefusedError(405, "DELETE is forbidden on production registry")
    with call.database.write() as connection:
        schemas.delete(connection, key)
    return message(200, "Schema deleted")


def readable(call: Call, key: SchemaKey) -> Stored:
    """The schema, or one refusal whether it is absent or private."""
    with call.database.read() as connection:
        stored = schemas.get(connection, key)
    if stored is None or not _visible(call, stored):
        raise RefusedError(404, "The schema is not found")
    return stored


def report(findings: Iterable[Finding]) -> list[dict[str, str]]:
    return [{"message": it.message, "level": it.level, "pointer": it.pointer} for it in findings]


def _visible(call: Call, stored: Stored) -> bool:
    return stored.is_public or call.permission.may_read(stored.key.vendor)


def _representation(call: Call, default: str) -> Callable[[Stored], Any]:
    for old_parameter, meaning in (("body", "canonical"), ("metadata", "meta")):
        if call.query.get(old_parameter) == "1":
            default = meaning
    name = call.query.get("repr", default)
    if name.lower() not in REPRESENTATIONS:
        raise RefusedError(400, f"Unknown repr '{name}'; use {', '.join(REPRESENTATIONS)}")
    return REPRESENTATIONS[name.lower()]


def _key_in(document: Any) -> SchemaKey:
    if key := described.key_in(document):
        return key
    raise RefusedError(400, "Cannot decode JSON schema", report=report(lint(document)))


def _publish(call: Call, key: SchemaKey, document: Schema) -> Reply:
    call.require_writer(key.vendor)
    public, forced = call.flag("isPublic"), call.flag("force")
    findings = lint(document)
    if any(it.level is Level.ERROR and not (forced and it.check in FORCEABLE) for it in findings):
        raise RefusedError(400, NOT_CONFORMING, report=report(findings))

    body = jsontext.encode(described.body_of(call.exact_json())).decode()
    upload = publishing.Upload(key, document, body, public, forced)
    patches_allowed = call.settings.patches_allowed
    updated = publishing.publish(call.database, upload, patches_allowed=patches_allowed)
    webhooks.announce(call.settings.webhooks.schema_published, key, updated)
    status, text = (200, "Schema updated") if updated else (201, "Schema created")
    return message(status, text, updated=updated, location=key.uri, status=status)


_ONE = "/schemas/{vendor}/{name}/{format}/{version}"
_PUBLISHED = (200, 201, 403, 409)
ROUTES = [
    Route("GET", "/schemas", list_schemas, query=["repr"]),
    *(
        Route("GET", f"/schemas/{start}", list_schemas, (200, 404), ["repr"])
        for start in ("{vendor}", "{vendor}/{name}", "{vendor}/{name}/jsonschema/{model}")
    ),
    Route("GET", _ONE, get_schema, (200, 404), ["repr"], cached=True),
    Route("POST", "/schemas", post_schema, _PUBLISHED, ["isPublic", "force"], "Schema"),
    Route("PUT", _ONE, put_schema, _PUBLISHED, ["isPublic", "force"], "Schema"),
    Route("DELETE", _ONE, delete_schema, (200, 401, 405)),
]
