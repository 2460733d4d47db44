"""Closes the open failures of events that have since landed."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from piste.lake.rewrite import Mask, rewrite
from piste.lake.table import TIMESTAMP, File, Table


def resolve(failures: Table, event_keys: set[str]) -> None:
    """Set `resolved_at` where it is null. Safe to repeat."""
    keys, first, last = pa.array(event_keys, pa.string()), min(event_keys), max(event_keys)

    def may_hold(file: File) -> bool:
        return (file["min.event_key"] or first) <= last and (file["max.event_key"] or last) >= first

    def close(rows: pa.Table, matched: Mask) -> pa.Table:
        return closed(rows, matched, pa.scalar(failures.next_stamp() * 1000, TIMESTAMP))

    landed = partial(open_among, "event_key", keys)
    rewrite(failures, ["event_key", "resolved_at"], landed, among=may_hold, edit=close)


def open_among(column: str, values: pa.Array, rows: pa.Table) -> Mask:
    return pc.and_(pc.is_in(rows[column], values), pc.is_null(rows["resolved_at"]))


def closed(rows: pa.Table, matched: Mask, now: pa.Scalar) -> pa.Table:
    times = pc.if_else(matched, now, rows["resolved_at"])
    return rows.set_column(rows.column_names.index("resolved_at"), "resolved_at", times)
