"""URL parts, referrer and campaign, by the code that works them out for live events."""

from functools import cache
from operator import attrgetter

import pyarrow as pa
import pyarrow.compute as pc

from piste.enrich.enrichment import Event, Hit
from piste.enrich.enrichments.campaign_attribution import CampaignAttribution
from piste.enrich.enrichments.referer_parser import RefererParser
from piste.enrich.query import parse_query
from piste.enrich.urls import split_url

_PARTS = ("urlscheme", "urlhost", "urlport", "urlpath", "urlquery", "urlfragment")
_CAMPAIGN = tuple(
    f"mkt_{name}"
    for name in ("medium", "source", "term", "content", "campaign", "clickid", "network")
)
_REFERRER = ("refr_medium", "refr_source", "refr_term")
_NULL = pa.scalar(None, pa.string())
_EMPTY = pa.scalar("", pa.string())
_SEPARATOR = pa.scalar(" ", pa.string())


def with_links(rows: pa.Table) -> pa.Table:
    """Each distinct URL is worked out once."""
    urls = rows["page_url"].fill_null(_EMPTY).combine_chunks().dictionary_encode()
    names = (*(f"page_{part}" for part in _PARTS), *_CAMPAIGN)
    columns = _spread(names, list(map(_page, urls.dictionary.to_pylist())), urls.indices)

    origins = (
        columns["page_urlhost"].fill_null(_EMPTY),
        rows["page_referrer"].fill_null(_EMPTY).combine_chunks(),
    )
    pairs = pc.binary_join_element_wise(*origins, _SEPARATOR).dictionary_encode()
    names = (*(f"refr_{part}" for part in _PARTS), *_REFERRER)
    columns |= _spread(names, list(map(_referrer, pairs.dictionary.to_pylist())), pairs.indices)

    columns["mkt_campaign"] = pc.coalesce(columns["mkt_campaign"], rows["mkt_campaign"])
    rows = rows.drop_columns("mkt_campaign")
    for name, column in columns.items():
        rows = rows.append_column(name, column)
    return rows


@cache
def _enrichments() -> tuple[CampaignAttribution, RefererParser]:
    return CampaignAttribution(CampaignAttribution.Config()), RefererParser(RefererParser.Config())


_campaign_of, _referrer_of = attrgetter(*_CAMPAIGN), attrgetter(*_REFERRER)


def _page(url: str) -> tuple[str, ...]:
    parts, event = split_url(url)[1] if url else ("",) * len(_PARTS), Event()
    if query := parts[4]:
        _enrichments()[0](event, Hit({}, [], parse_query(query)))
    return (*parts, *_campaign_of(event))


def _referrer(pair: str) -> tuple[str, ...]:
    page_host, _, url = pair.partition(" ")
    parts = split_url(url)[1] if url else ("",) * len(_PARTS)
    scheme, host, _, path, query, _ = parts
    event = Event(
        page_urlhost=page_host,
        refr_urlscheme=scheme,
        refr_urlhost=host,
        refr_urlpath=path,
        refr_urlquery=query,
    )
    _enrichments()[1](event, Hit({}, [], {}))
    return (*parts, *_referrer_of(event))


def _spread(
    names: tuple[str, ...], distinct: list[tuple[str, ...]], indices: pa.Array
) -> dict[str, pa.Array]:
    columns = {}
    for name, values in zip(names, zip(*distinct, strict=True), strict=True):
        column = pa.array(values, pa.string())
        columns[name] = pc.if_else(pc.equal(column, _EMPTY), _NULL, column).take(indices)
    return columns
