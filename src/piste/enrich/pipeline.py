"""One collector payload to its enriched events and bad rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec

from piste.enrich import adapters, failure, parameters, sent_json
from piste.enrich.adapters import Adapter, Parameters, Refusal
from piste.enrich.discovery import modules_of
from piste.enrich.enrichment import Enrichment, Hit, ReusedEntity
from piste.enrich.failure import EventFailedError, enrichment_problem
from piste.enrich.lengths import overlong
from piste.enrich.query import Pairs, parse_query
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


class Enricher:
    def __init__(self, resolver: Resolver, enrichments: Sequence[Enrichment]) -> None:
        self._checker = Checker(resolver)
        self._enrichments = [(enrichment.name, enrichment.__call__) for enrichment in enrichments]
        self._adapters: dict[tuple[str, str], Adapter] = {}
        for module in modules_of(adapters):
            self._adapters |= module.ADAPTERS

    def enrich(self, records: Iterable[bytes]) -> Iterator[Outcome]:
        """Every event of every record, good or bad. Nothing in a record can make this raise."""
        self._checker.refresh()
        template = Event(etl_tstamp=clock.to_text(clock.now()), v_etl=f"piste-{__version__}")
        for record in records:
            try:
                yield from self._enrich_request(Request(record), template)
            except UnreadableError as error:
                details = {"loader": "thrift", "message": error.message}
                yield False, failure.record_row(FailureType.PAYLOAD_FORMAT, details, record)
            except Exception as error:
                yield (
                    False,
                    failure.record_row(FailureType.GENERIC, {"errors": [repr(error)]}, record),
                )

    def _enrich_request(self, request: Request, template: Event) -> Iterator[Outcome]:
        template = request.new_event(template)
        adapter = self._adapters.get((request.vendor, request.version), _no_adapter)
        for position, sent in enumerate(adapter(request, self._checker)):
            if isinstance(sent, Refusal):
                yield (
                    False,
                    failure.request_row(sent.kind, sent.message, request, sent.body, position),
                )
                continue
            event = msgspec.structs.replace(template)
            try:
                yield True, self._enrich_event(event, sent, request, position)
            except EventFailedError as error:
                yield False, failure.event_row(error, request, sent, event)
            except Exception as fault:  # Our own, perhaps, and still no reason to fail the others.
                unexpected = EventFailedError(FailureType.ENRICHMENT, [_problem(repr(fault))])
                yield False, failure.event_row(unexpected, request, sent, event)

    def _enrich_event(
        self, event: Event, sent: Parameters, request: Request, position: int
    ) -> bytes:
        try:
            parameters.read_into(event, sent, request.timestamp)
        finally:  # A failed event needs its id too.
            event.event_id = event.event_id or request.event_id(position)
        hit = Hit(sent, request.headers, _split_urls(event, request))
        derived: list[object] = [*sent_json.read_into(event, sent, self._checker)]

        problems: list[Json] = []
        for name, enrichment in self._enrichments:
            try:
                if entities := enrichment(event, hit):
                    derived[:0] = map(self._checked, entities)
            except ViolationError as violation:
                problems.append(enrichment_problem(violation.message))
            except Exception as error:
                problems.append(_problem(f"{name}: {error!r}"))
        event.derived_contexts = sent_json.entities_text(derived)

        values = msgspec.structs.astuple(event)
        line = "\t".join(values)
        if problems := problems or [*map(enrichment_problem, overlong(values, line))]:
            raise EventFailedError(FailureType.ENRICHMENT, problems)
        return line.encode()

    def _checked(self, entity: Entity | ReusedEntity) -> Entity | msgspec.Raw:
        if isinstance(entity, ReusedEntity):
            if entity.text is None:
                entity.text = msgspec.Raw(jsontext.encode(self._checked(entity.entity)))
            return entity.text
        self._checker.check(entity.schema, entity.data)
        return entity


def _problem(error: str) -> Json:
    return enrichment_problem({"error": error[:512]})


def _split_urls(event: Event, request: Request) -> Pairs:
    """Set the fields that come from the page's and the referrer's URL. Returns the page's query."""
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
    return query


def _no_adapter(request: Request, checker: Checker) -> Iterator[Refusal]:
    route = f"{request.vendor}/{request.version}"
    yield Refusal(FailureType.ADAPTER, bad_input("vendor/version", route, "has no adapter"))
