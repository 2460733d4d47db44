"""Enriched TSV lines to typed Arrow columns, and the key that says which lines are one event."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from hashlib import sha256
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from piste.lake.table import TIMESTAMP
from piste.model.bad_row import Json
from piste.model.event import FIELDS, Kind

_TYPES = {
    Kind.TEXT: pa.string(),
    Kind.INTEGER: pa.int32(),
    Kind.FLOAT: pa.float64(),
    Kind.DECIMAL: pa.float64(),
    Kind.MONEY: pa.decimal128(18, 2),
    Kind.BOOLEAN: pa.bool_(),
    Kind.TIME: TIMESTAMP,
}
REQUIRED = ("event_id", "collector_tstamp")
SCHEMA = pa.schema(
    pa.field(name, _TYPES[spec.kind], nullable=name not in REQUIRED)
    for name, spec in FIELDS.items()
    if spec.kind is not Kind.JSON
)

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
_POSITIONS = {name: position for position, name in enumerate(FIELDS)}
_NOT_PLAIN_MONEY = r"[^\d.-]|\d{17}|\.\d{3}"
_NULL = pa.scalar(None, pa.string())

Overflow = defaultdict[int, dict[str, Any]]
"""By row, whatever the typed columns could not hold."""


class Lines:
    """A batch of TSV lines, split into fields. Damaged lines are set aside."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self.damaged: dict[int, Json] = {}
        """By position in `lines`, the `failure` of a loader_parsing_error."""
        self.positions = list(range(len(lines)))
        """For each row, its position in `lines`."""

        fields = pc.split_pattern(self._as_text(lines), "\t")
        self._values = fields.values
        self._starts = fields.offsets[:-1]
        counts = pc.list_value_length(fields).to_pylist()
        self._set_aside({row: _miscount(n) for row, n in enumerate(counts) if n != len(FIELDS)})
        for name in REQUIRED:
            missing = pc.indices_nonzero(pc.is_null(self.typed(name, defaultdict(dict))))
            texts = self.text(name)
            self._set_aside(
                {row: _invalid(name, texts[row].as_py()) for row in missing.to_pylist()}
            )

    def __len__(self) -> int:
        return len(self.positions)

    def text(self, name: str) -> pa.StringArray:
        """One field's text, in which the empty string is null."""
        return self._values.take(pc.add(self._starts, _POSITIONS[name]))

    def typed(self, name: str, overflow: Overflow) -> pa.Array:
        """One field's column. Text that it cannot hold exactly is added to `overflow`."""
        text, kind = self.text(name), FIELDS[name].kind
        if not pc.max(pc.binary_length(text)).as_py():
            return pa.nulls(len(text), _TYPES[kind])
        text = pc.if_else(pc.equal(text, ""), _NULL, text)
        with suppress(pa.ArrowInvalid):
            return _cast(text, kind)

        distinct = text.drop_null().unique()
        values, inexact = _cast_each(distinct, kind)
        misfits = pc.indices_nonzero(pc.is_in(text, pa.array(inexact, pa.string())))
        for row in misfits.to_pylist():
            overflow[row][name] = text[row].as_py()
        return values.take(pc.index_in(text, distinct))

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
        sent = pc.binary_join_element_wise(*columns.values(), "\t").cast(pa.binary()).to_pylist()
        created = micros["dvce_created_tstamp"].fill_null(0).to_pylist()
        return [
            f"{instant // 1_000_000 & 0xFFFFFFFF:08x}{sha256(fields).hexdigest()[:24]}"
            for instant, fields in zip(created, sent, strict=True)
        ]

    def _as_text(self, lines: Sequence[bytes]) -> pa.StringArray:
        with suppress(pa.ArrowInvalid):
            return pa.array(lines, pa.binary()).cast(pa.string())
        texts = []
        for position, line in enumerate(lines):
            try:
                texts.append(line.decode())
            except UnicodeDecodeError:
                error = {"type": "UnhandledRowDecodingError", "message": "the line is not UTF-8"}
                self.damaged[position] = {"type": "RowDecodingError", "errors": [error]}
        self.positions = [position for position in self.positions if position not in self.damaged]
        return pa.array(texts, pa.string())

    def _set_aside(self, failures: dict[int, Json]) -> None:
        if failures:
            self.damaged |= {self.positions[row]: failure for row, failure in failures.items()}
            rows = [row for row in range(len(self)) if row not in failures]
            self.positions = [self.positions[row] for row in rows]
            self._starts = self._starts.take(pa.array(rows, pa.int32()))


def _miscount(count: int) -> Json:
    if count == 1:
        return {"type": "NotTSV"}
    return {"type": "FieldNumberMismatch", "fieldCount": min(count, 1024)}


def _invalid(name: str, value: str) -> Json:
    message = "is not a timestamp" if value else "is required"
    error = {"type": "InvalidValue", "key": name, "value": value, "message": message}
    return {"type": "RowDecodingError", "errors": [error]}


def _cast(text: pa.StringArray, kind: Kind) -> pa.Array:
    if kind is Kind.TIME:
        return text.cast(pa.timestamp("us")).cast(TIMESTAMP)
    # Arrow can parse an overlong decimal into a wrong number, so admit only plain short ones.
    if kind is Kind.MONEY and pc.any(pc.match_substring_regex(text, _NOT_PLAIN_MONEY)).as_py():
        raise pa.ArrowInvalid("not a plain amount")
    column = text.cast(_TYPES[kind])
    if _TYPES[kind] == pa.float64() and pc.any(pc.is_inf(column)).as_py():
        raise pa.ArrowInvalid("beyond a double")
    return column


def _cast_each(texts: pa.StringArray, kind: Kind) -> tuple[pa.Array, list[str]]:
    """Cast what will, and round or null the rest. Also returns the texts that lost something."""
    with suppress(pa.ArrowInvalid):
        return _cast(texts, kind), []
    if len(texts) > 1:
        # Halving finds a few odd values among many in a few casts.
        halves = [
            _cast_each(half, kind) for half in (texts[: len(texts) // 2], texts[len(texts) // 2 :])
        ]
        return pa.concat_arrays([halves[0][0], halves[1][0]]), halves[0][1] + halves[1][1]
    text = texts[0].as_py()
    with suppress(pa.ArrowInvalid, ArithmeticError):
        nearest, exact = _nearest(text, kind)
        return _cast(pa.array([nearest]), kind), [] if exact else [text]
    return pa.nulls(1, _TYPES[kind]), [text]


def _nearest(text: str, kind: Kind) -> tuple[str, bool]:
    """The closest text that the column could hold, and whether it means the same."""
    if kind is Kind.MONEY:
        rounded = Decimal(text).quantize(Decimal("0.01"), ROUND_HALF_UP)
        return str(rounded), rounded == Decimal(text)
    if kind is Kind.TIME and (match := re.fullmatch(r"(.*\.\d{6})(\d+)", text)):
        return match[1], not match[2].strip("0")
    return text, False
