"""`/api/auth`: make, revoke and recognise keys. Only their hashes are stored."""

import hashlib
import hmac
import re
from uuid import uuid4

from piste.registry.database import KEYS, Database, matching, rows_under
from piste.registry.permissions import ANONYMOUS, EVERY_VENDOR, SUPER, Permission, parse_key
from piste.registry.replies import RefusedError, Reply, json_reply, message
from piste.registry.routing import SEGMENTS, Call, Route


def identify(database: Database, super_key: str | None, header: str | None) -> Permission:
    """What the `apikey` header allows. An unknown key is as good as none."""
    if header is None:
        return ANONYMOUS
    key = _uuid(header)
    if super_key and hmac.compare_digest(key, super_key):
        return SUPER
    with database.read() as connection:
        rows = rows_under(connection, KEYS, (_hash(key),))
    return Permission(rows[0].vendor, rows[0].writes) if rows else ANONYMOUS


def generate_keys(call: Call) -> Reply:
    """Make a read key and a write key for a vendor and those under it. Needs the super key."""
    if not call.permission.is_super:
        raise RefusedError(403, "Not sufficient privileges to create keys")
    wanted = call.json()
    vendor = wanted.get("vendorPrefix") if isinstance(wanted, dict) else None
    if not isinstance(vendor, str) or not _is_vendor_prefix(vendor):
        raise RefusedError(
            400,
            'Send {"vendorPrefix": "com.acme"}, which also covers com.acme.web, '
            f'or "{EVERY_VENDOR}" for every vendor',
        )
    keys = {"read": str(uuid4()), "write": str(uuid4())}
    rows = [
        {"sha256": _hash(key), "vendor": vendor, "writes": use == "write"}
        for use, key in keys.items()
    ]
    with call.database.write() as connection:
        connection.execute(KEYS.insert(), rows)
    return json_reply(keys)


def revoke_key(call: Call) -> Reply:
    """Revoke one key. Needs the super key."""
    if not call.permission.is_super:
        raise RefusedError(403, "Not sufficient privileges to delete key")
    key = _uuid(call.query.get("key", ""))
    if key == call.super_key:
        raise RefusedError(400, "The super key cannot be revoked; replace it, and restart")
    with call.database.write() as connection:
        connection.execute(KEYS.delete().where(matching(KEYS, (_hash(key),))))
    return message(200, "Keys have been deleted")


def _is_vendor_prefix(text: str) -> bool:
    well_formed = re.fullmatch(SEGMENTS["vendor"], text) and all(text.split("."))
    return text == EVERY_VENDOR or bool(well_formed)


def _uuid(text: str) -> str:
    if key := parse_key(text):
        return key
    raise RefusedError(400, "Invalid UUID for ApiKey")


def _hash(key: str) -> str:
    # A key is 122 random bits, so salt and a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


ROUTES = [
    Route("POST", "/auth/keygen", generate_keys, (200, 403), body="KeyRequest"),
    Route("DELETE", "/auth/keygen", revoke_key, (200, 403), ["key"]),
]
