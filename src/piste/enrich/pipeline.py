"""One collector payload to its enriched events and bad rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import msgspec

from piste.enrich import adapters, failure, parameters, sent_json
from piste.enrich.adapters import Adapter, Refusal
from piste.enrich.discovery import modules_of
from piste.enrich.enrichment import Enrichment, Hit, ReusedEntity
from piste.enrich.failure import EventFailedError, enrichment_problem
from piste.enrich.lengths import overlong
from piste.enrich.query import parse_query
from piste.enrich.request import Request, UnreadableError
from piste.enrich.urls import split_url
from piste.iglu.checker import Checker, ViolationError
from piste.iglu.resolver import Resolver
from piste.model import clock, jsontext
from piste.model.bad_row import FailureType, Json, bad_input
from piste.model.event import Event, clean
from piste.model.schema_key import Entity
from piste.version import __version__

Outcome = tuple[bool, bytes]
"""True and a line of TSV, or False and a bad row."""


# Each step runs over this many events before the next step starts. That keeps the step's code in
# the processor's cache, and takes a third less time than going through all steps for each event.
_EVENTS_AT_A_TIME = 64


class _Work(msgspec.Struct, gc=False):
    """One event on its way through the steps."""

    request: Request
    position: int
    event: Event
    hit: Hit
    derived: list[object] = []
    problems: list[Json] = []
    outcome: Outcome | None = None


class Enricher:
    def __init__(self, resolver: Resolver, enrichments: Sequence[Enrichment]) -> None:
        self._checker = Checker(resolver)
        self._steps: list[Callable[[_Work], None]] = [
            _read_parameters,
            _read_urls,
            self._read_json,
            *map(self._as_step, enrichments),
            _finish,
        ]
        self._adapters: dict[tuple[str, str], Adapter] = {}
        for module in modules_of(adapters):
            self._adapters |= module.ADAPTERS

    def enrich(self, records: Iterable[bytes]) -> Iterator[Outcome]:
        """Every event of every record, good or bad. Nothing in a record can make this raise."""
        self._checker.refresh()
        unpacked = self._unpack(records)
        while items := list(islice(unpacked, _EVENTS_AT_A_TIME)):
            works = [item for item in items if isinstance(item, _Work)]
            for step in self._steps:
                for work in works:
                    try:
                        if work.outcome is None:
                            step(work)
                    except Exception as error:
                        work.outcome = False, _bad_row(work, error)
            for item in items:
                outcome = item.outcome if isinstance(item, _Work) else (False, item)
                assert outcome
                yield outcome

    def _unpack(self, records: Iterable[bytes]) -> Iterator[_Work | bytes]:
        """Each record's events, and the bad rows for what is not even an event."""
        blank = Event(etl_tstamp=clock.to_text(clock.now()), v_etl=f"piste-{__version__}")
        for record in records:
            try:
                request = Request(record)
                adapter = self._adapters.get((request.vendor, request.version), _no_adapter)
                template = request.new_event(blank)
                for position, sent in enumerate(adapter(request, self._checker)):
                    if isinstance(sent, Refusal):
                        kind, message, body = sent.kind, sent.message, sent.body
                        yield failure.request_row(kind, message, request, body, position)
                    else:
                        event = msgspec.structs.replace(template)
                        yield _Work(request, position, event, Hit(sent, request.headers, {}))
            except UnreadableError as error:
                details = {"loader": "thrift", "message": error.message}
                yield failure.record_row(FailureType.PAYLOAD_FORMAT, details, record)
            except Exception as error:
                yield failure.record_row(FailureType.GENERIC, {"errors": [repr(error)]}, record)

    def _read_json(self, work: _Work) -> None:
        work.derived += sent_json.read_into(work.event, work.hit.parameters, self._checker)

    def _as_step(self, enrichment: Enrichment) -> Callable[[_Work], None]:
        enrich = enrichment.__call__

        def step(work: _Work) -> None:
            try:
                if entities := enrich(work.event, work.hit):
                    work.derived[:0] = map(self._checked, entities)
            except ViolationError as violation:
                work.problems.append(enrichment_problem(violation.message))
            except Exception as error:
                work.problems.append(_problem(f"{enrichment.name}: {error!r}"))

        return step

    def _checked(self, entity: Entity | ReusedEntity) -> Entity | msgspec.Raw:
        if isinstance(entity, ReusedEntity):
            if entity.text is None:
                entity.text = msgspec.Raw(jsontext.encode(self._checked(entity.entity)))
            return entity.text
        self._checker.check(entity.schema, entity.data)
        return entity


def _read_parameters(work: _Work) -> None:
    event, request = work.event, work.request
    try:
        parameters.read_into(event, work.hit.parameters, request.timestamp)
    finally:  # A failed event needs its id too.
        event.event_id = event.event_id or request.event_id(work.position)


def _finish(work: _Work) -> None:
    work.event.derived_contexts = sent_json.entities_text(work.derived)
    values = msgspec.structs.astuple(work.event)
    line = "\t".join(values)
    if problems := work.problems or [*map(enrichment_problem, overlong(values, line))]:
        raise EventFailedError(FailureType.ENRICHMENT, problems)
    work.outcome = True, line.encode()


def _bad_row(work: _Work, error: Exception) -> bytes:
    if not isinstance(error, EventFailedError):
        # A fault of our own is still no reason to fail the request's other events.
        error = EventFailedError(FailureType.ENRICHMENT, [_problem(repr(error))])
    return failure.event_row(error, work.request, work.hit.parameters, work.event)


def _problem(error: str) -> Json:
    return enrichment_problem({"error": error[:512]})


def _read_urls(work: _Work) -> None:
    """Set the fields that come from the page's and the referrer's URL."""
    event, request = work.event, work.request
    if event.page_referrer:
        (
            event.refr_urlscheme,
            event.refr_urlhost,
            event.refr_urlport,
            event.refr_urlpath,
            event.refr_urlquery,
            event.refr_urlfragment,
        ) = split_url(event.page_referrer)[1]
    if url := event.page_url or clean(request.payload.referer_uri or ""):
        event.page_url, parts = split_url(url)
        (
            event.page_urlscheme,
            event.page_urlhost,
            event.page_urlport,
            event.page_urlpath,
            event.page_urlquery,
            event.page_urlfragment,
        ) = parts
    query = parse_query(event.page_urlquery.replace(";", "&")) if event.page_urlquery else {}
    if linker := query.get("_sp"):
        user_id, _, rest = linker.partition(".")
        event.refr_domain_userid = clean(user_id)
        with suppress(ValueError):
            event.refr_dvce_tstamp = parameters.timestamp(rest.partition(".")[0])
    work.hit.page_query = query


def _no_adapter(request: Request, checker: Checker) -> Iterator[Refusal]:
    route = f"{request.vendor}/{request.version}"
    yield Refusal(FailureType.ADAPTER, bad_input("vendor/version", route, "has no adapter"))
