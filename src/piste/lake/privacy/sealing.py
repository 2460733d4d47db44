"""A sealed bad row: the row encrypted whole, beside what anyone may read of it."""

import os
import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from piste.lake.causes import Cause, first_cause, first_message
from piste.lake.failures import MISSHAPEN, SEALED, USER_COLUMNS
from piste.lake.privacy.key import Key
from piste.model import jsontext
from piste.model.bad_row import Json, masked_fields, whole_request
from piste.model.event import FIELDS

_NONCE_BYTES = 12
_WITHHELD = "the rest is sealed"
# Free text may quote a value. Only its opening, which names the enrichment, is ours.
_OPENING = re.compile(r"(Unavailable: )?[a-z_ ]{1,64}: ")
_IGLU_CODE = re.compile("INVALID_[A-Z_]+")
_ABOUT_THE_REQUEST = ("vendor", "version", "loaderName", "encoding", "timestamp")


class WrongKeyError(ValueError):
    pass


def sealed(columns: Json, key: Key) -> Json:
    """A row of `failures` with no value that a mask would hide."""
    clear = columns["bad_row"].encode()
    nonce = os.urandom(_NONCE_BYTES)
    box = nonce + AESGCM(key.for_sealing).encrypt(nonce, zlib.compress(clear, 1), None)
    shown: Json = {"sealed": f"1.{b64encode(box).decode()}"}
    hidden: Json = dict.fromkeys(USER_COLUMNS) | {"message": _WITHHELD}
    with suppress(*MISSHAPEN):
        bad_row = jsontext.decode(clear, deep=True)
        shown |= public(bad_row)
        hidden["message"] = cause_of(shown).message
        ids = shown["data"]["payload"].get("enriched", {})
        hidden |= {name: value for name, value in ids.items() if isinstance(value, str)}
        hidden |= dict.fromkeys(masked_fields(bad_row) & {"app_id", "event_id"})
    return columns | hidden | {"bad_row": jsontext.encode(shown).decode()}


def unsealed(stored: str, key: Key | None) -> str:
    """The bad row as it was. Raises `WrongKeyError`."""
    if not stored.startswith(SEALED):
        return stored
    box = b64decode(stored[len(SEALED) : stored.index('"', len(SEALED))])
    if key:
        with suppress(InvalidTag):
            packed = AESGCM(key.for_sealing).decrypt(box[:_NONCE_BYTES], box[_NONCE_BYTES:], None)
            return zlib.decompress(packed).decode()
    raise WrongKeyError


def without_excerpt(columns: Json) -> Json:
    """For a size violation that cannot be told to be safe. It could not be replayed anyway."""
    if columns["failure_type"] != "size_violation":
        return columns
    bad_row = jsontext.decode(columns["bad_row"].encode(), deep=True)
    bad_row["data"]["payload"] = ""
    return columns | {"bad_row": jsontext.encode(bad_row).decode()}


def public(bad_row: Json) -> Json:
    """The first cause and, if enrich says what it masked, the parameters of all other fields."""
    failure, payload = bad_row["data"].get("failure"), bad_row["data"]["payload"]
    masks = masked_fields(bad_row)
    names = open_parameters(masks) if masks else frozenset()
    shown: Json = {}
    if masks and isinstance(payload, dict) and "raw" in payload:
        raw = whole_request(payload["raw"])
        pairs = [pair for pair in raw["parameters"] if pair["name"] in names]
        shown["raw"] = {name: raw[name] for name in _ABOUT_THE_REQUEST} | {"parameters": pairs}
        shown["enriched"] = {name: payload["enriched"][name] for name in USER_COLUMNS}
    message = {"error": _WITHHELD}
    with suppress(*MISSHAPEN):
        message = _public_message(failure, names)
    data = {"failure": {"messages": [message]}, "payload": shown}
    return {"schema": bad_row["schema"], "data": data}


def cause_of(shown: Json) -> Cause:
    return first_cause(shown["data"]["failure"])


@lru_cache(maxsize=16)
def open_parameters(masks: frozenset[str]) -> frozenset[str]:
    """The tracker parameters that reach `events` as they were sent."""
    fields = (spec for name, spec in FIELDS.items() if name not in masks)
    return frozenset(name for spec in fields for name in spec.parameters.split())


def _public_message(failure: Json, names: Collection[str]) -> Json:
    message, (_, path, text) = first_message(failure), first_cause(failure)
    if "schemaKey" in message:  # These speak of the schema, and quote no data.
        kept = ("schemaKey", "schemaCriterion", "error")
        return {name: message[name] for name in kept if name in message}
    is_ours = "expectation" in message or "fieldCount" in message
    if not is_ours and not _IGLU_CODE.fullmatch(str(message.get("error"))):
        opening = _OPENING.match(text)
        text = f"{opening[0] if opening else ''}{_WITHHELD}"
    value = message.get("value") if path in names else None
    return {"field": path, "value": value, "expectation": text}
