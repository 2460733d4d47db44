"""What several backends do to records before sending them."""

from collections.abc import Iterator, Sequence

from piste.model.uuids import random_uuids
from piste.streams.protocol import Keys


def with_random_keys(keys: Keys | None, count: int) -> list[str]:
    """A key for every record: its own, or else a random UUID."""
    uuids = random_uuids()
    return [key or next(uuids) for key in keys or [None] * count]


def slices(sizes: Sequence[int], most_bytes: int, most_records: int) -> Iterator[slice]:
    """Cut records into requests within both limits. One that is too large goes alone."""
    start = total = 0
    for end, size in enumerate(sizes):
        if end > start and (total + size > most_bytes or end - start == most_records):
            yield slice(start, end)
            start, total = end, 0
        total += size
    if sizes:
        yield slice(start, len(sizes))
