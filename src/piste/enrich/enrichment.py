"""The interface of an enrichment. The built-in ones, in `enrichments/`, use nothing else."""

from collections.abc import Iterable
from typing import Any, ClassVar, Protocol

import msgspec

from piste.enrich.query import Pairs
from piste.model.event import Event
from piste.model.schema_key import Entity

__all__ = ["Enrichment", "Entity", "Event", "Hit", "ReusedEntity"]


class Hit(msgspec.Struct, gc=False):
    """What an event was made from."""

    parameters: dict[str, str]
    """The tracker's parameters, as sent."""
    headers: list[str]
    """The request's headers, each as `Name: value`."""
    page_query: Pairs
    """The decoded query of the page's URL."""


class ReusedEntity(msgspec.Struct):
    """An entity that an enrichment keeps for many events. It is validated and encoded once."""

    entity: Entity
    text: msgspec.Raw | None = None


class Enrichment(Protocol):
    name: ClassVar[str]
    """The name of the schema that its config file cites."""
    runs_before: ClassVar[tuple[str, ...]]
    Config: ClassVar[Any]
    """A `Settings` model of the config file's `parameters`."""

    def __init__(self, config: Any) -> None: ...

    def __call__(self, event: Event, hit: Hit) -> Iterable[Entity | ReusedEntity] | None:
        """Set fields, with `clean` text, or return entities to add. Raising fails the event."""
