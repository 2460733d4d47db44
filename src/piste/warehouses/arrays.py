"""What both warehouses need in order to reshape columns."""

import hashlib
from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from piste.errors import PisteError


def reshaped(
    rows: pa.Table,
    sources: Iterable[str],
    schema: pa.Schema,
    convert: Callable[[str, pa.Array], pa.Array],
) -> pa.Table:
    """Rows in `schema`, whose columns come from the lake's columns `sources`."""
    present, nulls, columns = set(rows.column_names), {}, []
    for name, field in zip(sources, schema, strict=True):
        if name in present and rows[name].null_count < len(rows):
            columns.append(convert(name, rows[name].combine_chunks()))
        else:
            if field.type not in nulls:  # Shared, since a wide table has hundreds.
                nulls[field.type] = pa.nulls(len(rows), field.type)
            columns.append(nulls[field.type])
    return pa.table(columns, schema=schema)


def children(structs: pa.Array) -> dict[str, pa.Array]:
    return dict(zip(structs.type.names, structs.flatten(), strict=True))


def with_children(structs: pa.Array, fields: Mapping[str, pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=structs.is_null())


def with_items(lists: pa.Array, items: pa.Array, kept: pa.Array | None = None) -> pa.Array:
    """`items` takes the place of `lists.flatten()`, less those for which `kept` is false."""
    starts = offsets(lists)
    if kept is not None:
        starts, items = running_total(kept.cast(pa.int32())).take(starts), items.filter(kept)
    return pa.ListArray.from_arrays(starts, items, mask=lists.is_null())


def offsets(lists: pa.Array) -> pa.Array:
    """Into `lists.flatten()`."""
    return running_total(pc.list_value_length(lists).fill_null(0))


def stand_in(name: str, usable: str, length: int) -> str:
    """For a name that a warehouse refuses: always the same, and no other name's."""
    return f"{usable[: length - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def unsupported(name: str, kind: pa.DataType) -> PisteError:
    return PisteError(
        f"The column {name} holds {kind}, which Piste neither writes nor exports. "
        "Store it as text, a struct or a list."
    )


def running_total(counts: pa.Array) -> pa.Array:
    return pa.concat_arrays([pa.array([0], counts.type), pc.cumulative_sum(counts)])
