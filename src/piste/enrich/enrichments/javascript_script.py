"""Runs a user's JavaScript on each event, in an embedded engine without files or network."""

import json
import re
from datetime import timedelta
from importlib.resources import files
from threading import local
from typing import Any

import msgspec
from pydantic import Field, field_validator

from piste.config import Duration, from_base64
from piste.enrich import parameters
from piste.enrich.enrichment import (
    DropEvent,
    Enrichment,
    EnrichmentError,
    Entity,
    Event,
    Hit,
    Settings,
)
from piste.errors import PisteError, needing_extra
from piste.model import jsontext
from piste.model.event import FIELDS, Kind, clean

_NUMBERS = (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL, Kind.MONEY, Kind.BOOLEAN)
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{1,3})?")
_LIMITS = {
    "InternalError: interrupted": "the script passed its timeLimit",
    "InternalError: out of memory": "the script passed its memoryLimitMb",
    "null": "the script passed its memoryLimitMb, or threw null",
}


class JavascriptScript(Enrichment):
    name = "javascript_script_config"
    is_script = True
    runs_before = ("sql_query_enrichment_config",)
    repeatable = True

    class Config(Settings):
        script: str = Field(description="Base64 of code that defines `process(event)`.")
        config: dict[str, Any] = Field(default={}, description="Its second argument.")
        time_limit: Duration = Field(
            default=timedelta(seconds=1), gt=timedelta(0), description="CPU time for one event."
        )
        memory_limit_mb: int = Field(default=64, ge=1, description="For all that the script holds.")

        @field_validator("script")
        @classmethod
        def _decode(cls, script: str) -> str:
            try:
                return from_base64(script)
            except ValueError:
                raise ValueError("must be the script's UTF-8 text in base64") from None

    def __init__(self, config: Config) -> None:
        with needing_extra("JavaScript", "javascript"):
            import quickjs
        self._engine, self._config = quickjs, config
        self._thread = local()  # An engine may only be used by the thread that made it.
        try:
            self._start()
        except quickjs.JSException as error:
            reason = " ".join(str(error).split())
            raise PisteError(f"The script cannot start: {reason}. Correct it.") from None

    def __call__(self, event: Event, hit: Hit) -> list[Entity]:
        try:
            run = getattr(self._thread, "run", None) or self._start()
            answer = run("\t".join(msgspec.structs.astuple(event)), "\n".join(hit.headers))
        except self._engine.JSException as error:
            reason = str(error).partition("\n")[0]
            if reason in _LIMITS:  # Start afresh, without whatever the script was holding.
                self._thread.run = None
            raise EnrichmentError(_LIMITS.get(reason, reason)) from None
        drop, erase, changes, entities = jsontext.decode(answer.encode())
        if drop:
            raise DropEvent
        if erase:
            event.derived_contexts = ""
        for field, text in changes.items():
            if field != "derived_contexts":
                setattr(event, field, text and _checked(field, text))
        try:
            return [] if entities is None else msgspec.convert(entities, list[Entity])
        except msgspec.ValidationError:
            raise EnrichmentError("the result must be null or an array of {schema, data}") from None

    def _start(self) -> Any:
        config, context = self._config, self._engine.Context()
        context.set_memory_limit(config.memory_limit_mb << 20)
        fields = [(name, it.kind in _NUMBERS and name != "txn_id") for name, it in FIELDS.items()]
        prepare = context.eval(files(__package__).joinpath("javascript_event.js").read_text())
        run = prepare(json.dumps(fields), json.dumps(config.config))
        context.set_time_limit(config.time_limit.total_seconds())
        context.eval(f"{config.script}\n;undefined")
        if context.eval("typeof process") != "function":
            raise PisteError("The script has no function called process. Define process(event).")
        self._thread.run = run
        return run


def _checked(field: str, text: str) -> str:
    """What a script has set, in the form that the field's column needs."""
    kind = FIELDS[field].kind
    try:
        if kind is Kind.JSON:
            return jsontext.encode(jsontext.decode(text.encode())).decode()
        if kind is Kind.TIME and not _TIME.fullmatch(text):
            raise ValueError("must be like 2024-03-10 12:00:00.000")
        if kind in _NUMBERS:
            return parameters.BY_KIND[Kind.DECIMAL if kind is Kind.FLOAT else kind](text)
    except ValueError as error:
        raise EnrichmentError(f"the script set {field}: {error}") from None
    return clean(text)


ENRICHMENT = JavascriptScript
