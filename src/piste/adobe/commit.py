"""The one place that orders a delivery's commits. Any step can be repeated after a crash."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import pyarrow as pa
from deltalake.transaction import AddAction
from msgspec.structs import replace as changed

from piste.adobe.rules import Rules
from piste.adobe.store import Record, Store, files_of, replace
from piste.adobe.workers import Workers


def commit(
    store: Store,
    record: Record,
    files: list[AddAction],
    scratch: Path,
    workers: Workers,
    take_turn: Callable[[], object] = lambda: None,
) -> list[str]:
    """Returns notes for the user. Nothing is committed until `take_turn` has returned."""
    notes, events = [], None
    maps = record.events and record.hits > 0
    if maps and (missing := Rules(record).missing()):
        notes.append(f"No events, because the feed lacks {'; and '.join(missing)}.")
        maps = False
    with ExitStack() as stack:
        if maps or record.event_dates:
            from piste.adobe.events import Events  # Slow to import, and not always needed.

            events = stack.enter_context(closing(Events(store.lake, scratch, workers)))
            if maps:
                events.stage(store, record, [file.path for file in files])
            if events.timeless:
                notes.append(f"{events.timeless} hits have no time, and so no event.")
            record.event_dates = sorted({*record.event_dates, *events.dates})

        take_turn()
        store.save(record)
        columns = pa.schema(dict.fromkeys(record.columns.split(), pa.string()))
        store.hits.change(lambda: store.hits.evolve(columns))
        replace(store.hits, record.delivery, files)
        if events:
            events.prepare(record, partial(_holders, store, record))
            events.commit(record)
            record.event_dates = sorted(events.dates)
    store.save(changed(record, loaded_at=datetime.now(UTC)))
    return notes


def retire(store: Store, delivery: str, scratch: Path) -> None:
    """Take a delivery out of every table, as if it had been sent again empty."""
    for record in store.records(delivery):
        # Without its tables' mark, a crash cannot leave it passing for loaded.
        marks = [mark for mark in record.marks if mark != store.mark]
        commit(store, changed(record, hits=0, loaded_at=None, marks=marks), [], scratch, Workers())
        replace(store.deliveries, delivery, [])


def _holders(
    own: Store, record: Record, dates: set[date]
) -> Iterator[tuple[Store, Record, list[str]]]:
    """The other deliveries, of any feed, that may hold the same hits."""
    for store in Store.every(own.lake):
        for other in store.records():
            is_another = other.delivery != record.delivery and other.suite == record.suite
            if is_another and other.events and dates.intersection(other.event_dates):
                files = files_of(store.hits, other.delivery)
                yield store, other, [file["path"] for file in files]
