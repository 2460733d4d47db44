"""The list of all routes, and the OpenAPI document that is made from it."""

import re
from http import HTTPStatus
from typing import Any

from piste.iglu.described import META
from piste.registry.api import auth, drafts, meta, schemas, validation
from piste.registry.replies import Reply, json_reply
from piste.registry.routing import PREFIX, SEGMENTS, Call, Route
from piste.version import __version__

_TEXT = {"type": "string"}
_VERSION = "[1-9][0-9]{0,8}-(0|[1-9][0-9]{0,8})-(0|[1-9][0-9]{0,8})"
_EXAMPLE = {"vendor": "com.acme", "name": "click", "format": "jsonschema", "version": "1-0-0"}


def _segment(name: str) -> dict[str, Any]:
    pattern = _VERSION if name == "version" else SEGMENTS[name]
    examples = {"examples": [_EXAMPLE[name]]} if name in _EXAMPLE else {}
    return {"type": "string", "pattern": f"^{pattern}$", **examples}


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": required, "properties": properties}


def _flag(description: str) -> dict[str, Any]:
    return {"description": description, "schema": {"type": "boolean", "default": False}}


_QUERY = {
    "repr": {
        "description": "Lists default to uri, and one schema to canonical.",
        "schema": {"type": "string", "enum": [*schemas.REPRESENTATIONS]},
    },
    "isPublic": _flag("Let anyone read it, without a key."),
    "force": _flag("Waive the rules that Iglu Server lacks, to import an old history."),
    "key": {"required": True, "schema": {"type": "string", "format": "uuid"}},
}
_SCHEMA_KEYWORDS = {
    "$schema": {"const": META},
    "$supersedes": {"type": "array", "items": _segment("version")},
    "self": _object([*_EXAMPLE], **{part: _segment(part) for part in _EXAMPLE})
    | {"additionalProperties": False},
    "description": _TEXT,
    "properties": {"type": "object", "additionalProperties": {"type": "object"}},
}
_BODIES = {
    "Schema": _object([], **_SCHEMA_KEYWORDS)
    | {"examples": [{"$schema": META, "self": _EXAMPLE, "type": "object"}]},
    "Draft": {"description": "Any JSON."},
    "Instance": _object(["schema", "data"], schema=_TEXT, data={})
    | {"examples": [{"schema": "iglu:com.acme/click/jsonschema/1-0-0", "data": {}}]},
    "KeyRequest": _object(["vendorPrefix"], vendorPrefix=_segment("vendor")),
    "Refusal": _object(
        ["message"],
        message=_TEXT,
        hint=_TEXT,
        report={"type": "array", "items": {"type": "object"}},
    ),
}


def openapi(call: Call) -> Reply:
    """Get this document."""
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        paths.setdefault(PREFIX + route.template, {})[route.method.lower()] = _operation(route)
    return json_reply(
        {
            "openapi": "3.1.0",
            "info": {"title": "Piste schema registry", "version": __version__},
            "servers": [{"url": call.settings.swagger.base_url or "/"}],
            "security": [{"apikey": []}, {}],
            "paths": paths,
            "components": {
                "schemas": _BODIES,
                "securitySchemes": {"apikey": {"type": "apiKey", "in": "header", "name": "apikey"}},
            },
        }
    )


def _operation(route: Route) -> dict[str, Any]:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": _segment(name)}
        for name in re.findall(r"{(\w+)}", route.template)
    ]
    in_query = [{"name": name, "in": "query", **_QUERY[name]} for name in route.query]
    statuses = {*route.statuses, 400, 404, 503, *((408, 413) if route.body else ())}
    operation = {
        "summary": route.handler.__doc__,
        "parameters": in_path + in_query,
        "responses": {str(status): _response(status) for status in sorted(statuses)},
    }
    if route.body:
        return operation | {"requestBody": {"required": True, **_content(route.body)}}
    return operation


def _response(status: int) -> dict[str, Any]:
    refusal = _content("Refusal") if 400 <= status < 500 else {}
    return {"description": HTTPStatus(status).phrase, **refusal}


def _content(name: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}}


# The first match wins, and `swagger.json` would pass for a vendor.
ROUTES: list[Route] = [
    Route("GET", "/openapi.json", openapi),
    Route("GET", "/{group}/swagger.json", openapi),
    *(route for group in (schemas, validation, drafts, auth, meta) for route in group.ROUTES),
]
