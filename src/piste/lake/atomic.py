"""Enriched TSV lines to typed Arrow columns, and the key that says which lines are one event."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from piste.lake import casts
from piste.model.bad_row import Json
from piste.model.event import FIELDS, Kind

TYPES = {
    Kind.TEXT: pa.string(),
    Kind.INTEGER: pa.int32(),
    Kind.FLOAT: pa.float64(),
    Kind.DECIMAL: pa.float64(),
    Kind.MONEY: casts.MONEY,
    Kind.BOOLEAN: pa.bool_(),
    Kind.TIME: casts.INSTANT,
}
REQUIRED = ("event_id", "collector_tstamp")
SCHEMA = pa.schema(
    pa.field(name, TYPES[spec.kind], nullable=name not in REQUIRED)
    for name, spec in FIELDS.items()
    if spec.kind is not Kind.JSON
)
OLD_WIDTHS = (108, 125)
"""Field counts from before late 2015. Those lines are today's, cut short."""

# A tracker's retry may come later, from another network and without its cookie.
_CHANGES_ON_RETRY = {
    "dvce_sent_tstamp",
    "user_ipaddress",
    "network_userid",
    "useragent",
    "v_collector",
}
_KEY_FIELDS = [
    name for name, spec in FIELDS.items() if spec.parameters and name not in _CHANGES_ON_RETRY
]
_SCHEMA_VERSION = r'/jsonschema/\d+-\d+-\d+"'
_POSITIONS = {name: position for position, name in enumerate(FIELDS)}
# Arrow parses this much at a time, which fits a core's cache. A far longer line makes it give up.
_CACHED_BYTES = 1 << 20
_TSV = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False)

Overflow = defaultdict[int, dict[str, Any]]
"""By row, whatever the typed columns could not hold."""


class Lines:
    """A batch of TSV lines, split into fields. Damaged lines are set aside."""

    def __init__(self, lines: Sequence[bytes] | pa.Table) -> None:
        """Take whole lines, or a table of their fields' text."""
        self.damaged: dict[int, Json] = {}
        """By position in `lines`, the `failure` of a loader_parsing_error."""
        self.positions = list(range(len(lines)))
        """For each row, its position in `lines`."""

        self._taken: dict[str, pa.StringArray] = {}
        self._columns = lines if isinstance(lines, pa.Table) else None
        if self._columns is None:
            self._split(lines)
        for name in REQUIRED:
            if (column := _datable(self.typed(name, defaultdict(dict)))).null_count:
                texts, missing = self.text(name), pc.indices_nonzero(column.is_null()).to_pylist()
                self._set_aside({row: _unusable(name, texts[row].as_py()) for row in missing})

    @classmethod
    def of_block(cls, block: bytes, names: Iterable[str]) -> Self:
        """Take lines that each end in a newline, of which only the fields `names` will be read."""
        width = block.count(b"\t", 0, block.index(b"\n")) + 1
        # Arrow's reader is the quicker way, but it needs one width and ends a line at a return.
        if width in (*OLD_WIDTHS, len(FIELDS)) and b"\r" not in block:
            with suppress(pa.ArrowInvalid):
                return cls(_read_columns(block, width, [*{*names, *REQUIRED}]))
        return cls(block.split(b"\n")[:-1])

    def __len__(self) -> int:
        return len(self.positions)

    def text(self, name: str) -> pa.StringArray:
        """One field's text, in which the empty string is null."""
        if self._columns is None:
            if name not in self._taken:  # Half the fields are read for the key and for a column.
                self._taken[name] = self._values.take(pc.add(self._starts, _POSITIONS[name]))
            return self._taken[name]
        text = self._columns[name].combine_chunks()
        return text.fill_null("") if text.null_count else text  # Null: beyond an old line's end.

    def typed(self, name: str, overflow: Overflow) -> pa.Array:
        """One field's column. Text that it cannot hold exactly is added to `overflow`."""
        text = self.text(name)
        column, inexact = casts.cast(casts.empty_as_null(text), TYPES[FIELDS[name].kind])
        if inexact:
            for row, original in zip(inexact, text.take(inexact).to_pylist(), strict=True):
                overflow[row][name] = original
        return column

    def event_keys(self) -> list[str]:
        """A hash of what the tracker sent, led by the second of the event's creation.

        The lead keeps recent keys together, so an index of them stays fast as it grows.
        """
        columns = {name: self.text(name) for name in _KEY_FIELDS}
        micros = {
            name: self.typed(name, defaultdict(dict)).cast(pa.int64())
            for name in _KEY_FIELDS
            if FIELDS[name].kind is Kind.TIME
        }
        for name, instants in micros.items():  # Archives spell one instant in several ways.
            columns[name] = pc.coalesce(instants.cast(pa.string()), columns[name])
        for name in ("contexts", "unstruct_event"):  # Enrich relabels a superseded schema.
            columns[name] = pc.replace_substring_regex(columns[name], _SCHEMA_VERSION, "")
        sent = pc.binary_join_element_wise(*columns.values(), "\t").cast(pa.binary()).to_pylist()
        created = micros["dvce_created_tstamp"].fill_null(0).to_pylist()
        return [
            f"{instant // 1_000_000 & 0xFFFFFFFF:08x}{sha256(fields).hexdigest()[:24]}"
            for instant, fields in zip(created, sent, strict=True)
        ]

    def _split(self, lines: Sequence[bytes]) -> None:
        texts = self._as_text(lines)
        fields = pc.split_pattern(texts, "\t")
        counts = pc.list_value_length(fields).to_pylist()
        if not set(counts).isdisjoint(OLD_WIDTHS):
            padding = ["\t" * (len(FIELDS) - n) if n in OLD_WIDTHS else "" for n in counts]
            fields = pc.split_pattern(pc.binary_join_element_wise(texts, padding, ""), "\t")
            counts = pc.list_value_length(fields).to_pylist()
        self._values = fields.values
        self._starts = fields.offsets[:-1]
        self._set_aside({row: _miscount(n) for row, n in enumerate(counts) if n != len(FIELDS)})

    def _as_text(self, lines: Sequence[bytes]) -> pa.StringArray:
        with suppress(pa.ArrowInvalid):
            return pa.array(lines, pa.binary()).cast(pa.string())
        texts = []
        for position, line in enumerate(lines):
            try:
                texts.append(line.decode())
            except UnicodeDecodeError:
                self.damaged[position] = unreadable("the line is not UTF-8")
        self.positions = [position for position in self.positions if position not in self.damaged]
        return pa.array(texts, pa.string())

    def _set_aside(self, failures: dict[int, Json]) -> None:
        if failures:
            self.damaged |= {self.positions[row]: failure for row, failure in failures.items()}
            rows = [row for row in range(len(self)) if row not in failures]
            self.positions = [self.positions[row] for row in rows]
            if self._columns is None:
                self._starts, self._taken = self._starts.take(pa.array(rows, pa.int32())), {}
            else:
                self._columns = self._columns.take(pa.array(rows, pa.int32()))


def invalid_value(name: str, value: str, message: str) -> Json:
    error = {"type": "InvalidValue", "key": name, "value": value, "message": message}
    return {"type": "RowDecodingError", "errors": [error]}


def unreadable(message: str) -> Json:
    error = {"type": "UnhandledRowDecodingError", "message": message}
    return {"type": "RowDecodingError", "errors": [error]}


def _datable(column: pa.Array) -> pa.Array:
    """Null for a time in the year 0, which no partition can be named after."""
    if column.type != casts.INSTANT:
        return column
    return pc.if_else(pc.greater(pc.year(column.cast(pa.timestamp("us"))), 0), column, None)


def _unusable(name: str, value: str) -> Json:
    return invalid_value(name, value, "is not a timestamp" if value else "is required")


@lru_cache(maxsize=256)  # The wrong file can have millions of short lines.
def _miscount(count: int) -> Json:
    if count == 1:
        return {"type": "NotTSV"}
    return {"type": "FieldNumberMismatch", "fieldCount": min(count, 1024)}


def _read_columns(block: bytes, width: int, names: list[str]) -> pa.Table:
    """Raises `ArrowInvalid` unless the block is UTF-8 and every line is blank or `width` wide."""
    buffer, ends = pa.py_buffer(block), pa.array([0, len(block)], pa.int32()).buffers()[1]
    pa.StringArray.from_buffers(1, ends, buffer).validate(full=True)
    return pyarrow.csv.read_csv(
        pa.BufferReader(buffer),
        pyarrow.csv.ReadOptions(
            column_names=list(FIELDS)[:width], use_threads=False, block_size=_CACHED_BYTES
        ),
        _TSV,
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=names,
            include_missing_columns=True,
        ),
    )
