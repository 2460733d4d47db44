"""`/api/drafts`: work in progress, which is never checked and never validates an event."""

from typing import Any

import msgspec
import sqlalchemy as sa

from piste.model import clock, jsontext
from piste.registry.database import DRAFTS, matching, rows_under
from piste.registry.replies import RefusedError, Reply, json_reply, message
from piste.registry.routing import Call, Route
from piste.registry.schemas import metadata

_KEY_PARTS = DRAFTS.primary_key.columns.keys()


def list_drafts(call: Call) -> Reply:
    """List the drafts that are public, or that the key may read."""
    with call.database.read() as connection:
        rows = connection.execute(DRAFTS.select().order_by(*DRAFTS.primary_key.columns)).all()
    visible = (row for row in rows if row.is_public or call.permission.may_read(row.vendor))
    return json_reply([*map(_show, visible)])


def get_draft(call: Call) -> Reply:
    """Get one draft. Needs a key for its vendor."""
    with call.database.read() as connection:
        rows = rows_under(connection, DRAFTS, _key(call))
    if not rows or not call.permission.may_read(call.path["vendor"]):
        raise RefusedError(404, "The schema is not found")
    return json_reply(_show(rows[0]))


def put_draft(call: Call) -> Reply:
    """Save a draft, or replace it."""
    call.require_writer(call.path["vendor"])
    key, now = _key(call), clock.now()
    body = jsontext.encode(call.exact_json()).decode()
    values = {"body": body, "is_public": call.flag("isPublic"), "updated_at": now}
    with call.database.write() as connection:
        replaced = connection.execute(DRAFTS.update().where(matching(DRAFTS, key)), values)
        if not (updated := bool(replaced.rowcount)):
            identity = dict(zip(_KEY_PARTS, key, strict=True))
            connection.execute(DRAFTS.insert(), {**identity, **values, "created_at": now})
    status, text = (200, "Draft updated") if updated else (201, "Draft created")
    return message(status, text, updated=updated, status=status)


def _key(call: Call) -> tuple[str, str, str, int]:
    return call.path["vendor"], call.path["name"], call.path["format"], int(call.path["draft"])


def _show(row: sa.Row[Any]) -> dict[str, Any]:
    return {
        "schemaMap": dict(zip(_KEY_PARTS, row, strict=False)),
        "metadata": metadata(row),
        "body": msgspec.Raw(row.body),
    }


_ONE = "/drafts/{vendor}/{name}/{format}/{draft}"
ROUTES = [
    Route("GET", "/drafts", list_drafts),
    Route("GET", _ONE, get_draft, (200, 404)),
    Route("PUT", _ONE, put_draft, (200, 201, 403), ["isPublic"], "Draft"),
]
