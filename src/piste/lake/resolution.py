"""Closes the open failures of events that have since landed."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction, RemoveAction

from piste.lake.table import TIMESTAMP, ConflictError, Table, removal


def resolve(failures: Table, event_keys: set[str]) -> None:
    """Set `resolved_at` where it is null. Safe to repeat."""
    while True:
        failures.refresh()
        stamp = failures.next_stamp()
        with suppress(ConflictError):
            if actions := list(_rewrites(failures, event_keys, stamp)):
                failures.commit(actions, stamp)
            return


def _rewrites(table: Table, event_keys: set[str], stamp: int) -> Iterator[AddAction | RemoveAction]:
    keys, first, last = pa.array(event_keys, pa.string()), min(event_keys), max(event_keys)
    for file in table.files():
        lowest, highest = file["min.event_key"] or first, file["max.event_key"] or last
        if lowest > last or highest < first:
            continue
        state = table.read(file, ["event_key", "resolved_at"])
        landed = pc.and_(pc.is_in(state["event_key"], keys), pc.is_null(state["resolved_at"]))
        if pc.any(landed).as_py():
            times = pc.if_else(landed, pa.scalar(stamp * 1000, TIMESTAMP), state["resolved_at"])
            rows = table.read(file).drop_columns("resolved_at").append_column("resolved_at", times)
            yield removal(file)
            yield from table.write(rows)
