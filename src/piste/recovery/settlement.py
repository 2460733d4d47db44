"""Writes a replay's verdicts into `failures`, after its events have landed.

One commit closes failures, gives others their newest cause, and adds the events of a closed
request that still fail. So no event is ever open twice, and none is closed without a trace.
"""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from piste.lake import failures, resolution, rewrite
from piste.lake.keys import KeyIndex
from piste.lake.location import Lake
from piste.lake.once import DUPLICATES, WRITTEN
from piste.lake.privacy.gate import ERASED
from piste.lake.privacy.guard import Guard
from piste.lake.table import TIMESTAMP, File, Table
from piste.model.bad_row import Json
from piste.recovery.attempt import Failure
from piste.recovery.counters import RESOLVED, SETTLED, SPLIT

# A file is rewritten for each commit that touches it, so verdicts are gathered first.
_MOST_VERDICTS = 100_000
_MOST_BYTES = 16 << 20


class Settlement:
    def __init__(self, lake: Lake, window: timedelta | None) -> None:
        self.table = Table(lake, failures.LAYOUT)
        self.guard = Guard(self.table)
        self._ids = KeyIndex(self.table, "failure_id", window)
        self._clear()

    @property
    def is_full(self) -> bool:
        return len(self._times) >= _MOST_VERDICTS or self._bytes >= _MOST_BYTES

    def resolve(self, failure_id: str, failed_at: datetime) -> None:
        self._resolved.append(failure_id)
        self._times.append(failed_at)

    def update(self, failure: Failure, columns: Json) -> None:
        self._updates[failure.failure_id] = columns
        self._times.append(failure.failure_tstamp)
        self._bytes += len(columns.get("bad_row", ""))

    def add(self, failure_id: str, row: Json) -> None:
        self._added.append((failure_id, row))
        self._bytes += len(row["bad_row"])

    def commit(self, offered: int) -> None:
        self.table.change(lambda: self._try_commit(offered))
        self._clear()

    def close(self) -> None:
        self._ids.close()

    def _clear(self) -> None:
        self._resolved: list[str] = []
        self._updates: dict[str, Json] = {}
        self._added: list[tuple[str, Json]] = []
        self._times: list[datetime] = []
        self._bytes = 0

    def _try_commit(self, offered: int) -> None:
        table = self.table
        if not self._times and table.counter(SETTLED) == offered:
            return
        table.evolve(failures.LAYOUT.schema)
        known = self._ids.known([key for key, _ in self._added]) if self._added else set()
        erased = self.guard.erased_failures([row for _, row in self._added])
        fresh = {
            key: self.guard.stored(row)
            for position, (key, row) in enumerate(self._added)
            if key not in known and position not in erased
        }
        stamp = table.next_stamp()
        now = pa.scalar(stamp * 1000, TIMESTAMP)
        swap, closed = self._rewritten(now)
        actions = swap.actions()
        if fresh:
            rows = failures.failure_rows(list(fresh.values()))
            rows = rows.append_column("failure_id", pa.array(fresh, pa.string()))
            actions += table.write(rows.append_column("load_tstamp", pa.repeat(now, len(rows))))
        gains = {
            RESOLVED: closed,
            SPLIT: len(self._added),
            WRITTEN: len(fresh) + len(erased),
            ERASED: len(erased),
            DUPLICATES: len(self._added) - len(fresh) - len(erased),
        }
        counters = {name: table.counter(name) + gain for name, gain in gains.items() if gain}
        table.commit(actions, stamp, counters | {SETTLED: offered})

    def _rewritten(self, now: pa.Scalar) -> tuple[rewrite.Swap, int]:
        """The files with the verdicts in them, and how many failures they close."""
        swap, times, closed = rewrite.Swap(), sorted(self._times), 0
        resolved = pa.array(self._resolved, pa.string())
        judged = pa.array([*self._resolved, *self._updates], pa.string())

        def edit(rows: pa.Table, matched: rewrite.Mask) -> pa.Table:
            nonlocal closed
            closing = pc.and_(matched, pc.is_in(rows["failure_id"], resolved))
            closed += pc.sum(closing).as_py()
            return rewrite.with_edited_rows(
                resolution.closed(rows, closing, now),
                pc.and_not(matched, closing),
                lambda row: row | self._updates[row["failure_id"]],
            )

        is_judged = partial(resolution.open_among, "failure_id", judged)
        for file in self.table.files():
            if _may_hold(file, times):
                rewrite.plan(swap, self.table, file, ["failure_id", "resolved_at"], is_judged, edit)
        return swap, closed


def _may_hold(file: File, times: list[datetime]) -> bool:
    first = file.get("min.failure_tstamp") or datetime.min.replace(tzinfo=UTC)
    last = file.get("max.failure_tstamp") or datetime.max.replace(tzinfo=UTC)
    position = bisect_left(times, first)
    return position < len(times) and times[position] <= last
