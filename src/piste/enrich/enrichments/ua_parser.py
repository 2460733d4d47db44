"""Adds the browser, operating system and device that the user agent names."""

from functools import lru_cache

import ua_parser
from ua_parser.regex import Resolver

from piste.config import Settings
from piste.enrich.enrichment import Entity, Event, Hit, ReusedEntity
from piste.model.event import FIELDS
from piste.model.schema_key import snowplow_uri

SCHEMA = snowplow_uri("ua_parser_context", "1-0-0")

_LONGEST = FIELDS["useragent"].limit


class UaParser:
    name = "ua_parser_config"
    runs_before = ("referer_parser",)

    class Config(Settings):
        pass

    def __init__(self, config: Config) -> None:
        self._parser = ua_parser.Parser(Resolver(ua_parser.load_lazy_builtins()))
        self._entities = lru_cache(maxsize=20_000)(self._describe)

    def __call__(self, event: Event, hit: Hit) -> tuple[ReusedEntity] | None:
        return self._entities(event.useragent[:_LONGEST]) if event.useragent else None

    def _describe(self, useragent: str) -> tuple[ReusedEntity]:
        parsed = self._parser.parse(useragent).with_defaults()
        browser, os = parsed.user_agent, parsed.os
        data = {
            "useragentFamily": browser.family,
            "useragentMajor": browser.major,
            "useragentMinor": browser.minor,
            "useragentPatch": browser.patch,
            "useragentVersion": _version(
                browser.family, browser.major, browser.minor, browser.patch
            ),
            "osFamily": os.family,
            "osMajor": os.major,
            "osMinor": os.minor,
            "osPatch": os.patch,
            "osPatchMinor": os.patch_minor,
            "osVersion": _version(os.family, os.major, os.minor, os.patch, os.patch_minor),
            "deviceFamily": parsed.device.family,
        }
        return (ReusedEntity(Entity(SCHEMA, data)),)


def _version(family: str, *numbers: str | None) -> str:
    return f"{family} {'.'.join(filter(None, numbers))}".rstrip()


ENRICHMENT = UaParser
