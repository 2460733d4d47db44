"""Names the referrer: a search engine and its term, a social site, email, a chatbot or your own."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

from pydantic import Field

from piste.config import Settings
from piste.enrich.enrichment import Event, Hit
from piste.enrich.enrichments.referer_sources import SOURCES
from piste.model.event import FIELDS, clean

_SCHEMES = ("http", "https", "android-app")
_LONGEST_HOST = FIELDS["refr_urlhost"].limit or 0


class Site(Settings):
    domains: list[str]
    parameters: list[str] = Field(default=[], description="Where a search engine puts the term.")


class _Source(NamedTuple):
    medium: str
    name: str
    parameters: list[str]


class RefererParser:
    name = "referer_parser"
    runs_before = ("campaign_attribution",)

    class Config(Settings):
        internal_domains: list[str] = Field(default=[], description="Your other hosts.")
        referrers: dict[str, dict[str, Site]] = Field(
            default={}, description="Sources by medium and name, over the built-in ones."
        )

    def __init__(self, config: Config) -> None:
        self._internal = set(config.internal_domains)
        self._sources = {
            domain.lower(): _Source(clean(medium), clean(name), site.parameters)
            for table in (self.Config.model_validate({"referrers": SOURCES}), config)
            for medium, sites in table.referrers.items()
            for name, site in sites.items()
            for domain in site.domains
        }
        self._paths = {"/" + key.partition("/")[2] for key in self._sources if "/" in key}
        self._find = lru_cache(maxsize=4096)(self._look_up)

    def __call__(self, event: Event, hit: Hit) -> None:
        host = event.refr_urlhost
        if not 0 < len(host) <= _LONGEST_HOST or event.refr_urlscheme not in _SCHEMES:
            return
        if host == event.page_urlhost or host in self._internal:
            event.refr_medium = "internal"
            return
        source = next(filter(None, self._candidates(host, event.refr_urlpath)), None)
        event.refr_medium = source.medium if source else "unknown"
        if source and source.medium != "unknown":
            event.refr_source = source.name
        if source and source.medium == "search":
            event.refr_term = _term(event.refr_urlquery, source.parameters)

    def _candidates(self, host: str, path: str) -> Iterator[_Source | None]:
        for prefix in (path, "/".join(path.split("/", 2)[:2])):
            if prefix in self._paths:
                yield self._find(host, prefix)
        yield self._find(host, "")

    def _look_up(self, host: str, path: str) -> _Source | None:
        labels = host.lower().split(".")
        keys = (".".join(labels[start:]) + path for start in range(len(labels)))
        return next(filter(None, map(self._sources.get, keys)), None)


def _term(query: str, names: list[str]) -> str:
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        if name in names:
            return clean(unquote_plus(value))
    return ""


ENRICHMENT = RefererParser
