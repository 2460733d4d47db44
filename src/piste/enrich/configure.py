"""Builds the enrichments that Snowplow config files ask for, in running order."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from piste import config
from piste.config import Document, Settings
from piste.enrich.assets import Assets
from piste.enrich.discovery import built_in_enrichments, own_enrichment
from piste.enrich.enrichment import Enrichment
from piste.errors import PisteError, suggestion
from piste.model.schema_key import SchemaKey

log = logging.getLogger(__name__)

DEFAULTS = (
    "campaign_attribution",
    "event_fingerprint_config",
    "referer_parser",
    "ua_parser_config",
)
"""What `piste up` runs unasked."""

_SUFFIXES = (".json", ".hocon")


class _Data(Settings, extra="allow"):
    name: Any = None
    vendor: Any = None
    enabled: bool
    parameters: dict[str, Any] | None = None


class _File(Settings):
    uri: str = Field(alias="schema")
    data: _Data


class Wish(NamedTuple):
    """What one config file asks for."""

    source: str
    key: SchemaKey
    data: _Data


def load_enrichments(
    folder: Path | None,
    defaults: Iterable[str] = (),
    documents: Iterable[Document] = (),
    assets: Assets | None = None,
) -> list[Enrichment]:
    """A file replaces the default of the same name, or with `enabled: false` turns it off.

    Each of `documents` is what one more file would hold. `assets` fetches the files they name.
    """
    built_in = built_in_enrichments()
    wishes = read_wishes(folder, documents)
    named = {wish.key.name for wish in wishes}
    for file in folder.glob("[!._]*.py") if folder else ():
        if file.stem not in named or file.stem in built_in:
            log.warning("%s does not run: no config names it, or its name is a built-in's.", file)

    kinds, sources = dict(built_in), dict[str, str]()
    built = [kinds[name](kinds[name].Config()) for name in defaults if name not in named]
    for wish in wishes:
        name = wish.key.name
        first = sources.setdefault(name, wish.source)
        if wish.data.enabled and name not in kinds:
            if not (own := own_enrichment(name, folder)):
                # Not the nearest name: Snowplow's other enrichments have names that end alike.
                raise PisteError(
                    f"{wish.source}: Piste has no enrichment called {name}. "
                    f'{suggestion("", built_in)} Or set "enabled": false.'
                )
            kinds[name] = own
        if first != wish.source and not (name in kinds and kinds[name].repeatable):
            raise PisteError(f"{first} and {wish.source} both configure {name}. Keep one.")
        if wish.data.enabled:
            built.append(build(kinds[name], wish, assets))

    for name, kind in kinds.items():
        for later in set(kind.runs_before) - kinds.keys() - named:
            raise PisteError(
                f"{name} runs before {later}, which is unknown. {suggestion(later, kinds)}"
            )
    order = running_order(kinds, last={it.name for it in built if it.masks})
    return sorted(built, key=lambda enrichment: order.index(enrichment.name))


def read_wishes(folder: Path | None, documents: Iterable[Document]) -> list[Wish]:
    return [*map(_wish, [*(_read_folder(folder) if folder else ()), *documents])]


def build(kind: type[Enrichment], wish: Wish, assets: Assets | None) -> Enrichment:
    # A few of Snowplow's options stand beside `parameters`.
    beside = wish.data.model_extra or {}
    keys = {field.alias or name for name, field in kind.Config.model_fields.items()}
    for key in beside.keys() - keys:
        advice = suggestion(key, [*keys, *_Data.model_fields])
        raise PisteError(f"{wish.source}: data.{key} is not a setting. {advice}")
    values = beside | (wish.data.parameters or {})
    parameters = config.parse(kind.Config, values, f"{wish.source}, under parameters")
    try:
        enrichment = kind(parameters)
        enrichment.config_schema = wish.key.uri
        for asset, use in enrichment.assets():
            assert assets, "there is nowhere to keep its files"
            assets.supply(asset, use)
    except PisteError as error:
        raise PisteError(f"{wish.source}: {error}") from error
    except Exception as error:
        raise PisteError(f"{wish.source}: {kind.name} cannot start: {error!r}.") from error
    return enrichment


def running_order(kinds: Mapping[str, type[Enrichment]], last: set[str]) -> list[str]:
    """As the kinds are listed, with `last` at the end, except where `runs_before` moves one up."""
    earlier = {name: [it for it in kinds if name in kinds[it].runs_before] for name in kinds}
    try:
        TopologicalSorter(earlier).prepare()
    except CycleError as error:
        circle = ", ".join(error.args[1])
        raise PisteError(f"Enrichments run before each other: {circle}. Change one.") from None
    order: list[str] = []

    def place(name: str) -> None:
        if name not in order:
            for other in earlier[name]:
                place(other)
            order.append(name)

    # Masks that are not configured too, or they would pull forward those that run before them.
    masks = {name for name in kinds if kinds[name].mask is not Enrichment.mask} | last
    for name in sorted(kinds, key=masks.__contains__):
        place(name)
    return order


def _wish(document: Document) -> Wish:
    file = config.parse(_File, document.values, document.source)
    if not (key := SchemaKey.parse(file.uri)):
        raise PisteError(
            f"{document.source}: schema must be like iglu:vendor/name/jsonschema/1-0-0."
        )
    return Wish(document.source, key, file.data)


def _read_folder(folder: Path) -> Iterator[Document]:
    if not folder.is_dir():
        raise PisteError(f"The enrichments folder {folder} does not exist. Check the path.")
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.suffix.lower() == ".txt" and Path(path.stem).suffix.lower() in _SUFFIXES:
            raise PisteError(f"{path} would not be read. Take .txt off its name, or remove it.")
        if path.suffix.lower() in _SUFFIXES:
            yield Document(str(path), config.read_document(path))
