"""Runs enrich between streams."""

from functools import partial
from pathlib import Path
from threading import Event

from piste.enrich.pipeline import Enricher
from piste.enrich.quarantine import Quarantine
from piste.streams import Batch, Stream
from piste.streams.consume import Subscription, consume, retrying
from piste.streams.protocol import DROPPED_EVENTS

GROUP = "enrich"

_BATCH_BYTES = 4 << 20
_HELD_BYTES = 16 << 20
_PACE_SECONDS = 0.2


def run(
    enricher: Enricher, raw: Stream, enriched: Stream, bad: Stream, data: Path, stop: Event
) -> None:
    """Enrich until `stop` is set and `raw` is drained."""
    quarantine = Quarantine(
        enricher.enrich,
        data / "quarantine",
        enricher.masks,
        keeps_credentials=enricher.runs_scripts,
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
            if held > _HELD_BYTES:  # A small request can hold many events, each with its headers.
                flush()
                held = 0
        flush()
        batch.tally[DROPPED_EVENTS] = enricher.dropped - dropped

    consume(GROUP, [Subscription(raw, handle, _BATCH_BYTES)], stop, _PACE_SECONDS)
