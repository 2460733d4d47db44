"""The enrichments that hide personal data, for programs that need no others."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from piste.config import Document
from piste.enrich import configure
from piste.enrich.discovery import built_in_enrichments, own_enrichment
from piste.enrich.enrichment import Enrichment


def load_maskers(folder: Path | None, documents: Iterable[Document] = ()) -> list[Enrichment]:
    """In running order. It opens no database, and builds no enrichment that cannot mask."""
    wishes = configure.read_wishes(folder, documents)
    built, kinds = [], built_in_enrichments() if wishes else {}
    for wish in (wish for wish in wishes if wish.data.enabled):
        kind = kinds.get(wish.key.name) or own_enrichment(wish.key.name, folder)
        if kind and (kind.masks or kind.mask is not Enrichment.mask):
            kinds[kind.name] = kind
            built.append(configure.build(kind, wish, None))
    order = configure.running_order(kinds, last=set())
    return sorted((it for it in built if it.masks), key=lambda it: order.index(it.name))


def forms(maskers: Sequence[Enrichment], field: str, text: str) -> Iterator[str]:
    """A value as it was sent, and after each mask, since a mask may skip some events."""
    yield text
    for masker in maskers:
        if field in masker.masks and type(masker).mask is not Enrichment.mask:
            yield (text := masker.mask(field, text))
