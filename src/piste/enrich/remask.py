"""Masks an event that was enriched elsewhere, as enrich would have."""

from collections.abc import Sequence

from msgspec.structs import astuple

from piste.enrich import copies
from piste.enrich.enrichment import Enrichment, Hit
from piste.model.event import Event, clean

# A line does not say whether its request asked for anonymity, so take it that it did.
_HIT = Hit({}, ["SP-Anonymous: *"], {})


def masked(maskers: Sequence[Enrichment], line: bytes) -> bytes:
    event = Event(*line.decode().split("\t"))
    for masker in maskers:
        try:
            before = copies.at_stake(event, masker)
            masker(event, _HIT)
            copies.mask(event, masker, before)
        except Exception:  # Such as broken JSON, in which no value can be told to be safe.
            for field in masker.masks:
                setattr(event, field, "")
    return "\t".join(clean(str(value or "")) for value in astuple(event)).encode()
