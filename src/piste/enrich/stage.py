"""Runs enrich between streams."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from threading import Event
from typing import NamedTuple

from piste.enrich.pipeline import Enricher, Outcome
from piste.enrich.quarantine import Quarantine
from piste.streams import Batch, Stream
from piste.streams.consume import Subscription, consume, retrying
from piste.streams.protocol import DROPPED_EVENTS
from piste.workers import Records, Workers

GROUP = "enrich"

_BATCH_BYTES = 4 << 20
_WORTH_SHARING_BYTES = 3 << 20
_HELD_BYTES = 16 << 20
"""A small request can hold many events, each with its headers, so output is limited by itself."""
_PACE_SECONDS = 0.2


class Share(NamedTuple):
    outcomes: list[Outcome]
    dropped: int


def enrich_share(enricher: Enricher, records: Records, _: object) -> Share | None:
    """A worker's part. It declines records whose output is too much to hold."""
    outcomes, held, dropped = [], 0, enricher.dropped
    for outcome in enricher.enrich(records):
        outcomes.append(outcome)
        if (held := held + len(outcome[1])) > _HELD_BYTES:
            return None
    return Share(outcomes, enricher.dropped - dropped)


def run(
    enricher: Enricher,
    workers: Workers[Share],
    raw: Stream,
    enriched: Stream,
    bad: Stream,
    data: Path,
    stop: Event,
) -> None:
    """Enrich until `stop` is set and `raw` is drained."""

    def enrich(records: Records) -> Iterator[Outcome]:
        is_large = sum(map(len, records)) >= _WORTH_SHARING_BYTES
        for share, done in workers.share(records) if is_large else [(records, None)]:
            yield from done.outcomes if done else enricher.enrich(share)
            enricher.dropped += done.dropped if done else 0

    quarantine = Quarantine(
        enrich, data / "quarantine", enricher.masks, keeps_credentials=enricher.runs_scripts
    )

    def handle(batch: Batch) -> None:
        outputs: dict[bool, list[bytes]] = {True: [], False: []}

        def flush() -> None:
            for stream, records in ((enriched, outputs[True]), (bad, outputs[False])):
                retrying(partial(stream.append, records))
                records.clear()

        held, dropped = 0, enricher.dropped
        for good, record in quarantine.enrich(batch.records):
            outputs[good].append(record)
            held += len(record)
            if held > _HELD_BYTES:
                flush()
                held = 0
        flush()
        batch.tally[DROPPED_EVENTS] = enricher.dropped - dropped

    consume(GROUP, [Subscription(raw, handle, _BATCH_BYTES)], stop, _PACE_SECONDS)
