"""The `erasures` table, which remembers ids as keyed hashes, and the rows that they match.

Erasures are numbered. Before it removes anything, an erasure commits its number to `events` and
`failures`. So a writer's commit either comes first, and is searched, or has seen that number.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2b
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from piste.lake.atomic import Lines
from piste.lake.log import LOG_FOLDER
from piste.lake.privacy.key import key_of
from piste.lake.table import TIMESTAMP, Layout, Table

if TYPE_CHECKING:
    from piste.lake.location import Lake

NUMBER = "erasures.latest"
FINISHED = "erasures.finished"
LAYOUT = Layout(
    name="erasures",
    schema=pa.schema({"digest": pa.string(), "number": pa.int64(), "erased_at": TIMESTAMP}),
    partitions=(),
    statistics=("erased_at",),
)


class Id(StrEnum):
    """A kind of id, as the field that holds it."""

    USER = "user_id"
    DOMAIN = "domain_userid"
    NETWORK = "network_userid"


EVENT_COLUMNS = {kind.value: kind for kind in Id} | {"refr_domain_userid": Id.DOMAIN}
_HIT_COLUMNS = {"cust_visid": Id.USER, "mcvisid": Id.NETWORK}
_VISITOR = ("visid_high", "visid_low")
_FORMS = ("", "post_")
_SINGLE = EVENT_COLUMNS | {
    f"{f}{name}": kind for f in _FORMS for name, kind in _HIT_COLUMNS.items()
}
COLUMNS = (*_SINGLE, *(f"{form}{half}" for form in _FORMS for half in _VISITOR))
"""Every column of events or of Adobe hits in which an id is looked for."""

Forms = Callable[[Id, str], Iterable[str]]
"""The ways in which an id may be stored: as it is, and as the masks leave it."""


@dataclass(frozen=True, repr=False)
class Erased:
    """Tells whether an id has been erased. False if none has. It pickles."""

    secret: bytes = b""
    digests: frozenset[str] = frozenset()
    number: int = 0
    forms: Forms | None = None

    def __bool__(self) -> bool:
        return bool(self.digests)

    def digest(self, kind: Id, value: str) -> str:
        return self._hash(f"{kind} {value if kind is Id.USER else value.lower()}")

    def sparing(self, value: str) -> str:
        """The digest that says to leave mentions of a value alone."""
        return self._hash(f"spared {value.lower()}")

    def holds(self, kind: Id, value: str) -> bool:
        if self.forms:
            return any(self.digest(kind, form) in self.digests for form in self.forms(kind, value))
        return self.digest(kind, value) in self.digests

    def among(self, rows: pa.Table) -> pa.ChunkedArray:
        """Which of some events, or Adobe hits, are an erased person's."""
        found = pa.chunked_array([pa.repeat(False, len(rows))])
        for kind, column in _ids(rows):
            distinct = pc.unique(column).to_pylist()
            if values := [value for value in distinct if value and self.holds(kind, value)]:
                found = pc.or_(found, pc.is_in(column, pa.array(values, pa.string())))
        return found

    def among_lines(self, lines: Lines) -> pa.ChunkedArray:
        return self.among(pa.table({name: lines.text(name) for name in EVENT_COLUMNS}))

    def without(self, rows: pa.Table) -> pa.Table:
        return rows.filter(pc.invert(self.among(rows))) if self else rows

    def _hash(self, text: str) -> str:
        return blake2b(text.encode(errors="replace"), key=self.secret, digest_size=16).hexdigest()


def read(lake: "Lake", *, unfinished: bool = False) -> Erased:
    """Raises `PisteError` if there are erasures and the key is not here."""
    if not (table := _table(lake)) or not table.counter(NUMBER):
        return Erased()
    later = pc.field("number") > (table.counter(FINISHED) if unfinished else 0)
    parts = (table.read(file, ["digest", "number"]).filter(later) for file in table.files())
    digests = frozenset(digest for rows in parts for digest in rows["digest"].to_pylist())
    return Erased(key_of(lake.table("failures")).for_erasures, digests, table.counter(NUMBER))


def is_unfinished(lake: "Lake") -> bool:
    table = _table(lake)
    return table is not None and table.counter(FINISHED) < table.counter(NUMBER)


def remember(lake: "Lake", digests: Iterable[str]) -> None:
    table, column = Table(lake, LAYOUT), pa.array(sorted(digests), pa.string())

    def attempt() -> None:
        number, stamp = table.counter(NUMBER) + 1, table.next_stamp()
        same = (pa.scalar(number), pa.scalar(stamp * 1000, TIMESTAMP))
        rows = pa.table([column, *(pa.repeat(it, len(column)) for it in same)], LAYOUT.schema.names)
        table.commit(table.write(rows), stamp, {NUMBER: number})

    table.change(attempt)


def advance(table: Table, counter: str, number: int) -> None:
    def attempt() -> None:
        if table.counter(counter) < number:
            table.commit([], table.next_stamp(), {counter: number})

    table.change(attempt)


def _table(lake: "Lake") -> Table | None:
    exists = LOG_FOLDER in (lake.folder / LAYOUT.name).folders()
    return Table(lake, LAYOUT) if exists else None


def _ids(rows: pa.Table) -> Iterator[tuple[Id, pa.ChunkedArray]]:
    names = set(rows.column_names)
    for name in names & _SINGLE.keys():
        yield _SINGLE[name], rows[name].cast(pa.string())
    for form in _FORMS:
        if names >= {*(halves := [f"{form}{half}" for half in _VISITOR])}:
            texts = (rows[half].cast(pa.string()) for half in halves)
            yield Id.DOMAIN, pc.binary_join_element_wise(*texts, "-")
