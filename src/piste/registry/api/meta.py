"""`/api/meta`: health, and what the server knows of the caller."""

from piste.registry import schemas
from piste.registry.database import generation
from piste.registry.replies import Reply, json_reply
from piste.registry.routing import Call, Route
from piste.version import __version__

OK = Reply(200, b"OK", "text/plain")


def health(call: Call) -> Reply:
    """Say whether the server is up."""
    return OK


def database_health(call: Call) -> Reply:
    """Say whether the database answers."""
    with call.database.read() as connection:
        generation(connection)
    return OK


def server(call: Call) -> Reply:
    """Describe the server, and what the key may do."""
    permission, database = call.permission, call.settings.database.type
    with call.database.read() as connection:
        counts = schemas.count_by_vendor(connection)
    action = "CREATE_VENDOR" if permission.writes else "READ"
    return json_reply(
        {
            "version": __version__,
            "authInfo": {
                "vendor": permission.vendor or "",
                "schema": action if permission.vendor else None,
                "key": ["CREATE", "DELETE"] if permission.is_super else [],
            },
            "database": "inmemory" if database == "dummy" else database,
            "schemaCount": sum(n for vendor, n in counts.items() if permission.may_read(vendor)),
            "debug": False,
            "patchesAllowed": call.settings.patches_allowed,
        }
    )


ROUTES = [
    Route("GET", "/meta/health", health),
    Route("GET", "/meta/health/db", database_health),
    Route("GET", "/meta/server", server),
]
