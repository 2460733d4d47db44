"""Takes erased people out of requests, enriched lines and bad rows, and leaves others' events.

Each method returns its argument if there was nothing to take out, and None if nothing is left.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote

from piste.lake.failures import MISSHAPEN
from piste.lake.privacy.erasures import EVENT_COLUMNS, Erased, Id
from piste.lake.privacy.mentions import Mentions
from piste.model import jsontext
from piste.model import payload as thrift
from piste.model.bad_row import Json, fitted_request, whole_request
from piste.model.event import FIELDS, clean

_PARAMETERS = {name: kind for kind in Id for name in FIELDS[kind].parameters.split()}
_KINDS = _PARAMETERS | EVENT_COLUMNS
_POSITIONS = {list(FIELDS).index(name): kind for name, kind in EVENT_COLUMNS.items()}
_NAMES = "|".join(_KINDS)
_IN_JSON = re.compile(rf'"({_NAMES})"\s*:\s*("(?:[^"\\]|\\.)*+"|\d+)')
_IN_QUERY = re.compile(rf"(?:^|[?&;])({_NAMES})=([^&;\s]*)")
_LINKER = re.compile(r"[?&;]_sp=([^.&;#]+)")
# Its ends are optional, so that it takes what is cut short, and never reads a stretch twice.
_FLAT_OBJECT = re.compile(r'\{(?:"(?:[^"\\]|\\.)*+"?|[^{}"])*+\}?,?')
_AN_EVENT = re.compile(r'"e"\s*:')
_WORDS = [re.compile(r'[^\x00-\x20;,=&?#/"\ufffd]+'), re.compile(r"[\w-]+")]
# A shorter word that stands under no id's name may equal an id by chance.
_DISTINCTIVE = 8
_FROM_THE_PAGE = ("cookie:", "referer:")


class Traces:
    def __init__(self, erased: Erased, mentions: Mentions | None = None) -> None:
        """With `mentions`, the ids are blanked in others' events too."""
        self._mentions = mentions or Mentions(erased, ())
        self._holds = lru_cache(maxsize=1 << 14)(erased.holds)

    def any_record(self, record: bytes) -> bytes | None:
        """Of any of the three streams."""
        if record.startswith(b'{"schema"'):
            return self.bad_row(record)
        if b"\0" not in record and record.count(b"\t") >= len(FIELDS) - 1:
            is_theirs = self._owns_fields(record.decode(errors="replace"))
            return None if is_theirs else self._mentions.record(record)
        return self.record(record)

    def record(self, record: bytes) -> bytes | None:
        try:
            payload = thrift.decode(record)
        except ValueError:
            return None if self._in_text(record.decode(errors="replace")) else record
        before: Json = {
            "body": payload.body and payload.body.decode(errors="surrogateescape"),
            "version": (payload.path or "").rstrip("/").rpartition("/")[2],
            "headers": payload.headers,
            "networkUserId": payload.network_user_id,
            "refererUri": payload.referer_uri,
            "querystring": payload.querystring,
            "useragent": payload.user_agent,
            "path": payload.path,
        }
        query = payload.querystring or ""
        after = self._request(
            before, dict(parse_qsl(query, separator="&" if "&" in query else ";"))
        )
        if after is None:
            return None
        if after == before:
            return record
        payload.body = after["body"] and after["body"].encode(errors="surrogateescape")
        payload.headers, payload.referer_uri = after["headers"], after["refererUri"]
        payload.network_user_id, payload.querystring = after["networkUserId"], after["querystring"]
        payload.user_agent, payload.path = after["useragent"], after["path"]
        return thrift.encode(payload)

    def bad_row(self, record: bytes) -> bytes | None:
        try:
            row = jsontext.decode(record, deep=True)
            data = row["data"]
            if (kept := self._payload(data["payload"])) is None:
                return None
            if kept is data["payload"]:
                return record
            for message in data["failure"].get("messages", ()):  # These may quote the whole body.
                message.update({name: None for name in ("value", "json") if name in message})
            failure = self._mentions.json(data["failure"])
            return jsontext.encode(row | {"data": data | {"payload": kept, "failure": failure}})
        except MISSHAPEN:
            return None if self._in_text(record.decode(errors="replace")) else record

    def _payload(self, payload: Any) -> Any:
        if isinstance(payload, str):
            try:
                record = b64decode(payload, validate=True)
            except ValueError:
                return None if self._in_text(payload) else payload
            if (left := self.record(record)) is record:
                return None if self._in_text(payload) else payload
            return left and b64encode(left).decode()
        request = whole_request(payload.get("raw", payload))
        pairs = request.get("parameters") or request.get("querystring") or ()
        parameters = {pair["name"]: pair.get("value") for pair in pairs}
        if self._owns(payload.get("enriched") or {}):
            return None
        if (kept := self._request(request, parameters)) is None:
            return None
        if kept == request:
            return self._mentions.json(payload)
        if "raw" in payload:
            return self._mentions.json(payload | {"raw": fitted_request(kept)})
        return fitted_request(kept)

    def _request(self, request: Json, query: Mapping[str, Any]) -> Json | None:
        """`request` is laid out as in a bad row."""
        name = "userId" if "userId" in request else "networkUserId"
        shared = {"nuid": request.get(name), "url": request.get("refererUri")}
        if self._owns(query):
            return None
        kept = dict(request)
        body = request.get("body")
        # In a webhook's body, a name such as `uid` is the sender's own.
        if body and (request.get("version") == "tp2" or "payload_data" in body):
            kept["body"] = self._body(body, shared, query)
            if kept["body"] is None:
                return None
        elif self._owns(_with_defaults(query, shared)):
            return None
        was_shared = kept.get("body") != body
        if headers := request.get("headers"):
            scrubbed = (self._header(header, was_shared) for header in headers)
            kept["headers"] = [header for header in scrubbed if header is not None]
        # The referer may be the only source of an event's page, so it goes only if not blanked.
        if referer := request.get("refererUri"):
            kept["refererUri"] = self._mentions.text(referer)
        for key in (name, "refererUri"):
            if kept.get(key) and self._has_word(kept[key], _DISTINCTIVE):
                kept[key] = None
        return dict(self._mentions.json(kept))

    def _body(self, body: str, shared: Json, query: Mapping[str, Any]) -> str | None:
        with suppress(*MISSHAPEN):
            batch = jsontext.decode(body.encode(errors="surrogateescape"), deep=True)
            if type(events := batch["data"]) is list and events:
                kept = [
                    event
                    for event in events
                    if not self._owns(_with_defaults({**event, **query}, shared))
                ]
                if len(kept) == len(events):
                    return body
                return jsontext.encode(batch | {"data": kept}).decode() if kept else None
        # Broken JSON, which a fix may yet mend for the others' events.
        by_cookie = self._owns(_with_defaults(query, shared))
        if not by_cookie and not self._names_an_id(body):
            return body

        def unless_theirs(match: re.Match[str]) -> str:
            has_the_cookie = by_cookie and _AN_EVENT.search(match[0]) and '"tnuid"' not in match[0]
            return "" if has_the_cookie or self._names_an_id(match[0]) else match[0]

        left = _FLAT_OBJECT.sub(unless_theirs, body)
        return left if _AN_EVENT.search(left) and not self._names_an_id(left) else None

    def _header(self, header: str, was_shared: bool) -> str | None:
        if not was_shared and not header[:8].lower().startswith(_FROM_THE_PAGE):
            return header
        name, _, value = header.partition(":")
        shortest = 1 if was_shared and name.lower() == "cookie" else _DISTINCTIVE
        kept = [part for part in value.split(";") if not self._has_word(part, shortest)]
        if len(kept) > value.count(";"):
            return header
        return f"{name}:{';'.join(kept)}" if kept else None

    def _owns(self, values: Mapping[str, Any]) -> bool:
        """Whether an event, as its parameters or its fields, is an erased person's."""
        if (url := values.get("url")) and (linked := _LINKER.search(str(url))):
            values = {**values, "refr_domain_userid": unquote(linked[1])}
        named = ((_KINDS[name], values[name]) for name in _KINDS.keys() & values.keys())
        return any(value and self._holds(kind, clean(str(value))) for kind, value in named)

    def _owns_fields(self, line: str) -> bool:
        fields = line.split("\t")
        return any(
            at < len(fields) and fields[at] and self._holds(kind, fields[at])
            for at, kind in _POSITIONS.items()
        )

    def _in_text(self, text: str) -> bool:
        """For what is cut short or damaged."""
        return self._owns_fields(text) or self._names_an_id(text) or self._has_word(text)

    def _names_an_id(self, text: str) -> bool:
        for name, value in _IN_JSON.findall(text):
            with suppress(ValueError):
                if self._owns({name: jsontext.decode(value.encode(errors="replace"))}):
                    return True
        return any(self._owns(dict(parse_qsl(f"{n}={v}"))) for n, v in _IN_QUERY.findall(text))

    def _has_word(self, text: str, shortest: int = _DISTINCTIVE) -> bool:
        words = {word for pattern in _WORDS for word in pattern.findall(unquote(text))}
        return any(self._holds(kind, it) for it in words if len(it) >= shortest for kind in Id)


def _with_defaults(event: Mapping[str, Any], shared: Json) -> Json:
    """The request's cookie and referrer stand for an event that gives none of its own."""
    return {**shared, **({"nuid": None} if event.get("tnuid") else {}), **event}
