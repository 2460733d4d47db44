"""A user's fix: the event as it sees it, and how its edits go back into the payload."""

import runpy
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from traceback import extract_tb
from typing import Any

import msgspec

from piste import config
from piste.enrich import sent_json
from piste.errors import PisteError
from piste.model import jsontext
from piste.model.bad_row import Json
from piste.model.schema_key import snowplow_uri
from piste.recovery.original import NotReplayableError, Original, is_uuid

_BATCH_PATH = "/com.snowplowanalytics.snowplow/tp2"
_EVENT, _ENTITIES = ("ue_px", "ue_pr"), ("cx", "co")


class FixError(NotReplayableError):
    """The fix went wrong."""


class FailedEvent:
    """What a fix edits, in place. Fractions in its JSON are `Decimal`s."""

    __slots__ = ("_opened", "body", "parameters", "path")

    def __init__(
        self, parameters: dict[str, Any], path: str | None = None, body: str | None = None
    ) -> None:
        self.parameters = parameters
        """The tracker's parameters, such as `aid` and `se_va`."""
        self.path = path
        """Set only for a request in which no events could be told apart."""
        self.body = body
        """Likewise. `parameters` is then its query string."""
        self._opened: dict[str, tuple[Json, bytes]] = {}

    @property
    def self_describing(self) -> Json | None:
        """The `schema` and `data` of a self-describing event."""
        envelope = self._open(_EVENT)
        return envelope["data"] if envelope else None

    @property
    def entities(self) -> list[Json]:
        """The `schema` and `data` of each entity."""
        if self.parameters.keys().isdisjoint(_ENTITIES) and "co" not in self._opened:
            empty = {"schema": snowplow_uri("contexts", "1-0-1"), "data": []}
            self._opened["co"] = empty, jsontext.encode(empty)
        envelope = self._open(_ENTITIES)
        return envelope["data"] if envelope else []

    @entities.setter
    def entities(self, entities: list[Json]) -> None:
        self.entities[:] = entities

    def data(self, schema: str) -> list[Any]:
        """The data of the event and each entity whose schema is, say, `com.acme/product`."""
        parts = f"/{schema.removeprefix('iglu:').strip('/')}/"
        return [
            value["data"]
            for value in (self.self_describing, *self.entities)
            if isinstance(value, dict)
            and "data" in value
            and parts in f"/{str(value.get('schema'))[5:]}/"
        ]

    def sent(self) -> dict[str, Any]:
        """The parameters with every edit, as a tracker would send them."""
        parameters = dict(self.parameters)
        for name, (envelope, before) in self._opened.items():
            if (after := jsontext.encode(envelope)) != before:
                parameters[name] = sent_json.as_parameter(name, after.decode())
        return parameters

    def _open(self, names: tuple[str, str]) -> Json | None:
        """Broken JSON reads as absent. It can be mended as text, in `parameters`."""
        name = names[0] if names[0] in self.parameters else names[1]
        if name not in self._opened:
            try:
                envelope = sent_json.decode(name, self.parameters[name])
                envelope["data"]
            except (ValueError, LookupError, TypeError, AttributeError):
                return None
            self._opened[name] = envelope, jsontext.encode(envelope)
        return self._opened[name][0]


Fix = Callable[[FailedEvent], object]
"""Edits the event. Returning `False` leaves the failure as it is."""


def load_fix(file: Path) -> Fix:
    if not file.is_file():
        raise PisteError(f"There is no file {file}. Check the path after --fix.")
    try:
        fix: Fix | None = runpy.run_path(str(file)).get("fix")
    except (Exception, SystemExit) as error:
        config.read_text(file)  # It names a wrong encoding.
        raise PisteError(f"{file} cannot be run: {error!r}. Correct it.") from error
    if not callable(fix):
        raise PisteError(f"{file} has no function called fix. Write one: def fix(event): ...")
    return fix


def fixed(original: Original, fix: Fix, *, quiet: bool = False) -> Original:
    """The same object if the fix changes nothing. Raises `NotReplayableError`.

    If `quiet`, that leaves out the text of the fix's own error, which may quote a value.
    """
    try:
        edited = _edit(original, fix)
    except NotReplayableError:
        raise
    except (Exception, SystemExit) as error:
        what = type(error).__name__ if quiet else repr(error)
        raise FixError(f"the fix raised {what}{_place(error, fix)}") from error
    return original if edited == original else edited


def batch_of(original: Original) -> Json | None:
    """The body of a tracker's POST, if its events can be told apart."""
    if original.payload.path == _BATCH_PATH and original.payload.body:
        with suppress(ValueError, LookupError, TypeError):
            body: Json = jsontext.decode(original.payload.body)
            if type(body["data"]) is list and {*map(type, body["data"])} == {dict}:
                return body
    return None


def _edit(original: Original, fix: Fix) -> Original:
    if original.is_event:
        parameters = _call(fix, FailedEvent(dict(original.parameters)))
        if original.event_id and parameters.get("eid") != original.parameters.get("eid"):
            parameters["eid"] = original.event_id  # The one that enrich gave it.
        return original._replace(parameters=parameters)

    payload = msgspec.structs.replace(original.payload)
    if body := batch_of(original):
        events = [_call(fix, FailedEvent(dict(event))) for event in body["data"]]
        if events != body["data"]:
            payload.body = jsontext.encode(body | {"data": events})
        return original._replace(payload=payload)

    text = None if payload.body is None else payload.body.decode(errors="surrogateescape")
    request = FailedEvent(dict(original.parameters), payload.path, text)
    parameters = _call(fix, request)
    payload.path = str(request.path)
    payload.body = None if request.body is None else request.body.encode(errors="surrogateescape")
    return original._replace(payload=payload, parameters=parameters)


def _call(fix: Fix, event: FailedEvent) -> dict[str, Any]:
    event_id = event.parameters.get("eid")
    result = fix(event)
    if result is False:
        raise NotReplayableError("the fix returned False")
    if result is not None and result is not True and result is not event:
        raise FixError("the fix returned a value: it must edit the event in place")
    if is_uuid(event_id):  # An event keeps its id.
        event.parameters["eid"] = event_id
    return {
        name: value if type(value) is str else _as_text(value)
        for name, value in event.sent().items()
        if value is not None
    }


def _as_text(value: object) -> str:
    return jsontext.encode(int(value) if type(value) is bool else value).decode()


def _place(error: BaseException, fix: Fix) -> str:
    file = getattr(getattr(fix, "__code__", None), "co_filename", None)
    lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == file]
    return f" at line {lines[-1]}" if lines else ""
