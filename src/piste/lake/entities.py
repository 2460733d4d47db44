"""The three JSON fields of a batch to one typed column per schema model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from piste.iglu.columns import EMPTY, Struct
from piste.lake.atomic import Lines, Overflow
from piste.lake.placement import (
    ENTITY_PREFIX,
    EVENT_PREFIX,
    VERSION_FIELD,
    Placement,
    Version,
    Versions,
)
from piste.model.schema_key import SchemaKey


class _Value(msgspec.Struct, gc=False):
    schema: str
    data: msgspec.Raw


class _Event(msgspec.Struct, gc=False):
    data: _Value


class _Entities(msgspec.Struct, gc=False):
    data: list[_Value]


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_entities = msgspec.json.Decoder(_Entities).decode
_FIELDS = {EVENT_PREFIX: ("unstruct_event",), ENTITY_PREFIX: ("contexts", "derived_contexts")}


@dataclass
class _Values:
    """Every self-describing value of one kind in a batch, sent before derived."""

    values: list[_Value] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)


def schema_columns(
    lines: Lines, versions: Versions, placement: Placement, overflow: Overflow
) -> Iterator[tuple[pa.Field, pa.Array]]:
    """A value that its column cannot hold in full is also added, whole, to `overflow`."""
    every_row = pa.arange(0, len(lines))
    for prefix in _FIELDS:
        found = _gather(lines, prefix, overflow)
        misfits: list[int] = []
        pieces = _convert(found, prefix, versions, placement, misfits)
        for index in sorted(misfits):
            spill, value = overflow[found.rows[index]], found.values[index]
            if prefix == EVENT_PREFIX:
                spill[found.fields[index]] = value
            else:
                spill.setdefault(found.fields[index], []).append(value)

        rows = pa.array(found.rows, pa.int64())
        for name, parts in pieces.items():
            column = placement.fields[name]
            item_type = column.type.value_type if prefix == ENTITY_PREFIX else column.type
            indices = pa.array([index for part, _ in parts for index in part], pa.int64())
            values = pa.concat_arrays([array.cast(item_type) for _, array in parts])
            places = pa.table({"row": rows.take(indices), "index": indices})
            order = pc.sort_indices(places, [("row", "ascending"), ("index", "ascending")])
            owners, values = rows.take(indices.take(order)), values.take(order)
            if prefix == ENTITY_PREFIX:
                runs = pc.run_end_encode(owners)
                offsets = pa.concat_arrays([pa.array([0], pa.int32()), runs.run_ends])
                owners, values = runs.values, pa.ListArray.from_arrays(offsets, values)
            yield column, values.take(pc.index_in(every_row, owners))


def _gather(lines: Lines, prefix: str, overflow: Overflow) -> _Values:
    found = _Values()
    single = prefix == EVENT_PREFIX
    for name in _FIELDS[prefix]:
        for row, text in enumerate(lines.text(name).cast(pa.binary()).to_pylist()):
            if not text:
                continue
            try:
                values = [_decode_event(text).data] if single else _decode_entities(text).data
            except (ValueError, RecursionError):
                overflow[row][name] = text.decode()
                continue
            found.values += values
            found.rows += [row] * len(values)
            found.fields += [name] * len(values)
    return found


def _convert(
    found: _Values, prefix: str, versions: Versions, placement: Placement, misfits: list[int]
) -> dict[str, list[tuple[list[int], pa.Array]]]:
    """By column, each schema version's values, with their indices in `found`."""
    by_schema: defaultdict[str, list[int]] = defaultdict(list)
    for index, value in enumerate(found.values):
        by_schema[value.schema].append(index)

    pieces = defaultdict(list)
    for uri in sorted(by_schema, key=lambda uri: SchemaKey.parse(uri) or ()):
        indices, version = by_schema[uri], versions.get(uri, prefix)
        if version is None:
            misfits += indices
            continue
        array, unfit = version.converter.convert([found.values[index].data for index in indices])
        if prefix == EVENT_PREFIX and version.type == EMPTY:
            pass  # Nothing to store: the event's name and version say it all.
        elif name := placement.place(version, prefix):
            pieces[name].append((indices, _versioned(array, version, prefix)))
        else:
            unfit = list(range(len(indices)))
        misfits += (indices[position] for position in unfit)
    return pieces


def _versioned(array: pa.Array, version: Version, prefix: str) -> pa.Array:
    if prefix == EVENT_PREFIX or not isinstance(version.type, Struct):
        return array
    label = pa.repeat(version.found.key.version, len(array))
    return pa.StructArray.from_arrays([label, *array.flatten()], [VERSION_FIELD, *array.type.names])
