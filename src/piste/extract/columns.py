"""How each item of a selection is read from a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from piste.extract import paths, sdk
from piste.extract.batch import Batch
from piste.extract.selection import GEO_LOCATION, Item, Path, fields_of
from piste.model.event import FIELDS


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    fields: tuple[str, ...]
    """The TSV fields that it is read from."""
    read: Callable[[Batch], pa.Array]
    key: str | None = None
    """The JSON key that its path starts with."""


SDK_JSON = Column("_json", pa.string(), tuple(FIELDS), sdk.events)


def column(item: Item) -> Column:
    name, source, to = item.name, item.source, item.type
    if isinstance(source, Path):
        return Column(
            name,
            pa.list_(to) if source.gives_list else to,
            source.fields,
            lambda batch: paths.follow(batch, source, to, name),
            paths.first_key(source),
        )
    if source in FIELDS:
        return Column(name, to, (source,), lambda batch: batch.cast(batch.text(source), to, source))
    if source == GEO_LOCATION:
        return Column(name, to, sdk.GEO_FIELDS, sdk.geo_location)
    return Column(name, to, fields_of(source), lambda batch: sdk.schema_column(batch, source))
