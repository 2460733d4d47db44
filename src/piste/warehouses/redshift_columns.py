"""The lake's columns as Redshift can hold them."""

from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from piste.model.event import FIELDS
from piste.warehouses import arrays

MAX_COLUMNS = 1_600
MAX_TEXT = 65_535
MAX_ROW = 4_000_000
VARCHAR = "character varying"
_MAX_NAME = 127
_LONGEST_SCALAR = 41
_WIDTHS = (256, 1024, 4096, 16_384)
_SYSTEM_COLUMNS = {"oid", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
_SCALARS = {
    pa.string(): VARCHAR,
    pa.bool_(): "boolean",
    pa.int16(): "smallint",
    pa.int32(): "integer",
    pa.int64(): "bigint",
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.date32(): "date",
    pa.timestamp("us"): "timestamp without time zone",
    pa.timestamp("us", "UTC"): "timestamp without time zone",
}


class Column(NamedTuple):
    name: str
    type: str
    """As the catalogue spells it."""

    @property
    def width(self) -> int | None:
        kind, _, size = self.type.partition("(")
        return int(size.rstrip(")")) if kind == VARCHAR else None


def column_name(name: str) -> str:
    """Redshift folds even quoted names to lower case, and would cut long ones."""
    folded = name.lower()
    if len(folded.encode()) <= _MAX_NAME and folded not in _SYSTEM_COLUMNS:
        return folded
    return arrays.stand_in(name, folded.encode("ascii", "ignore").decode(), _MAX_NAME)


def column_type(field: pa.Field) -> str:
    """Without a width, for text."""
    if pa.types.is_struct(field.type) or pa.types.is_list(field.type):
        return "super"
    if pa.types.is_decimal(field.type):
        return f"numeric({field.type.precision},{field.type.scale})"
    if field.type not in _SCALARS:
        raise arrays.unsupported(field.name, field.type)
    return _SCALARS[field.type]


def width(name: str, longest: int) -> int:
    """With room to grow, since a view can stand in the way of widening a column."""
    limit = FIELDS[name].limit if name in FIELDS else None
    if limit and longest <= 3 * limit:  # A UTF-16 code unit takes up to three bytes in UTF-8.
        return min(3 * limit, MAX_TEXT)
    return next((size for size in _WIDTHS if size >= 2 * longest), MAX_TEXT)


def too_long(values: pa.Array) -> pa.Array:
    """Whether each value is, or holds, text past the limit. SUPER has the same limit for text."""
    if pa.types.is_string(values.type):
        return pc.greater(pc.binary_length(values), MAX_TEXT).fill_null(False)
    found = pa.repeat(False, len(values))
    if pa.types.is_struct(values.type):
        for child in values.flatten():
            found = pc.or_(found, too_long(child))
    elif pa.types.is_list(values.type) and (items := too_long(values.flatten())).true_count:
        holders = pc.list_parent_indices(arrays.with_items(values, items)).filter(items)
        found = pc.is_in(pa.arange(0, len(values)), holders)
    return found


def sizes(values: pa.Array, *, nested: bool = False) -> pa.Array:
    """Each value's bytes as COPY meets them, or somewhat more. It makes JSON of a SUPER."""
    kind = values.type
    if pa.types.is_struct(kind):
        fields = (sizes(child, nested=True) for child in values.flatten())
        names = pa.repeat(sum(len(name.encode()) + 4 for name in kind.names), len(values))
        return reduce(pc.add, fields, names)
    if pa.types.is_list(kind):
        items = pc.add(sizes(values.flatten(), nested=True), 1)
        before = arrays.running_total(items).take(arrays.offsets(values))
        return pc.add(pc.subtract(before[1:], before[:-1]), 4)
    if not pa.types.is_string(kind):
        return pa.repeat(_LONGEST_SCALAR, len(values))
    length = pc.binary_length(values).cast(pa.int64())
    if nested:  # An escape takes up to six bytes.
        length = pc.add(length, pc.multiply(pc.count_substring_regex(values, r'["\\\x00-\x1f]'), 5))
    return pc.add(length.fill_null(0), 4)


def convert(values: pa.Array, *, nested: bool = False) -> pa.Array:
    """Cut what is too long, and write out the times within a SUPER, which has no type for them."""
    kind = values.type
    if pa.types.is_struct(kind):
        fields = arrays.children(values).items()
        return arrays.with_children(values, {n: convert(v, nested=True) for n, v in fields})
    if pa.types.is_list(kind):
        return arrays.with_items(values, convert(values.flatten(), nested=True))
    if nested and pa.types.is_temporal(kind):
        return values.cast(pa.string())
    if pa.types.is_string(kind) and (long := too_long(values)).true_count:
        texts = values.filter(long).to_pylist()
        cut = [text.encode()[:MAX_TEXT].decode(errors="ignore") for text in texts]
        return pc.replace_with_mask(values, long, pa.array(cut, kind))
    return values
