"""A large batch of enriched lines to keys and rows, in several processes at once."""

from typing import NamedTuple

import pyarrow as pa

from piste.lake.atomic import Lines
from piste.lake.events import event_rows
from piste.lake.placement import Versions
from piste.workers import Records, Workers

_WORTH_SHARING_BYTES = 12 << 20


class Share(NamedTuple):
    keys: list[str]
    rows: pa.Table


def convert_share(versions: Versions, records: Records, schema: pa.Schema) -> Share | None:
    """It declines lines that need a new column, which only the loader may choose."""
    lines = Lines(records)
    rows = event_rows(lines, versions, schema)
    types = dict(zip(schema.names, schema.types, strict=True))
    fits = all(types.get(field.name) == field.type for field in rows.schema)
    return Share(lines.event_keys(), rows) if fits else None


def convert(
    workers: Workers[Share], versions: Versions, records: Records, schema: pa.Schema
) -> Share | None:
    """For undamaged records. None if they are few, no worker is ready, or `schema` must grow."""
    if sum(map(len, records)) < _WORTH_SHARING_BYTES:
        return None
    shares, fits = [], True
    # To the end, since a worker whose answer is not taken can never go idle and exit.
    for part, done in workers.share(records, schema):
        if len(part) == len(records):
            return None
        if fits and (share := done or convert_share(versions, part, schema)):
            shares.append(share)
        else:
            fits = False
    if not fits:
        return None
    rows = pa.concat_tables([share.rows for share in shares], promote_options="default")
    return Share([key for share in shares for key in share.keys], rows)
