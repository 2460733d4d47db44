"""Appends rows to a table so that each key lands once, whatever crashes or races."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction

from piste.lake.keys import APPENDED, KeyIndex
from piste.lake.table import TIMESTAMP, Table
from piste.streams import Progress

WRITTEN = "written"
DUPLICATES = "duplicates"
PASSED = "passed"
"""Counts a stream's records that came between two batches, and so were never offered."""


class Elsewhere(NamedTuple):
    """Rows that are not all in memory, such as those that other processes hold."""

    write: Callable[[Table, Sequence[int], int], list[AddAction]]
    """Takes the table, the new keys' positions and the stamp. A lost race calls it again."""


class OnceOnly:
    def __init__(self, table: Table, key: str, window: timedelta | None) -> None:
        self.table = table
        self.index = KeyIndex(table, key, window)
        self._key = key

    def append(
        self,
        keys: Sequence[str],
        make_rows: Callable[[pa.Schema], pa.Table] | Elsewhere,
        progress: Progress | None = None,
    ) -> int:
        """Add the rows whose keys are new, durably, and return how many there were.

        `make_rows` gives a row per key, to suit the table's current columns. `progress` is where
        the stream stood after these rows.
        """
        return self.table.change(lambda: self._try_append(keys, make_rows, progress))

    def _try_append(
        self,
        keys: Sequence[str],
        make_rows: Callable[[pa.Schema], pa.Table] | Elsewhere,
        progress: Progress | None,
    ) -> int:
        table = self.table
        known = self.index.known(keys)
        fresh: dict[str, int] = {}
        for position, key in enumerate(keys):
            if key not in known:
                fresh.setdefault(key, position)

        counters, taken, has_moved = {}, len(keys), False
        if progress:
            # Rows that a crash made us read again were counted when they were committed.
            counted = table.counter(name := f"stream.{progress.stream_id}")
            taken = min(taken, max(0, progress.records - counted))
            counters[name], has_moved = progress.records, progress.records > counted
            if progress.before > counted:
                counters[PASSED] = table.counter(PASSED) + progress.before - counted
        if not fresh and not taken and not has_moved:
            return 0
        counters[WRITTEN] = table.counter(WRITTEN) + len(fresh)
        counters[DUPLICATES] = table.counter(DUPLICATES) + max(0, taken - len(fresh))

        previous, stamp, files = table.stamp, table.next_stamp(), []
        if isinstance(make_rows, Elsewhere):
            files = make_rows.write(table, list(fresh.values()), stamp) if fresh else []
        elif fresh:
            rows = stamped(make_rows(table.schema), self._key, keys, list(fresh.values()), stamp)
            table.evolve(rows.schema)
            files = table.write(rows)
        table.commit(files, stamp, counters | {APPENDED: stamp})
        self.index.add(list(fresh), previous, stamp)
        return len(fresh)


def stamped(
    rows: pa.Table, key: str, keys: Sequence[str], fresh: Sequence[int], stamp: int
) -> pa.Table:
    """The rows at the positions `fresh`, with their keys and `load_tstamp`."""
    rows = rows.append_column(key, pa.array(keys, pa.string()))
    if len(fresh) < len(keys):
        rows = pc.take(rows, fresh)
    loaded_at = pa.repeat(pa.scalar(stamp * 1000, TIMESTAMP), len(rows))
    return rows.append_column("load_tstamp", loaded_at)
