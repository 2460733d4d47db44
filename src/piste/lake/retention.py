"""Removes the days of a table that are older than its retention."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from piste.errors import PisteError
from piste.lake.rewrite import counter_by_source, rewrite
from piste.lake.table import Table
from piste.model import clock

EXPIRED = "expired"


def expire(table: Table, retention: timedelta) -> int:
    """Remove each day that ended more than `retention` ago. Returns how many rows went."""
    days = [
        name for name in table.layout.partitions if table.schema.field(name).type == pa.date32()
    ]
    if not days:
        raise PisteError(
            f"{table.layout.name} is not divided by day, so it cannot have a retention. "
            "Remove it from loader.retention."
        )
    day, oldest = days[0], (datetime.fromtimestamp(clock.now() / 1000, UTC) - retention).date()
    return rewrite(
        table,
        [day],
        lambda rows: pc.less(rows[day], oldest),
        counter=partial(counter_by_source, EXPIRED),
        among=lambda file: (file[f"partition.{day}"] or oldest) < oldest,
    )
