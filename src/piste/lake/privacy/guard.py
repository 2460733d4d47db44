"""What stands between a writer and the lake. It costs two counters' look-up until it has work."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from piste.lake import failures, rewrite, vacuum
from piste.lake.atomic import Lines
from piste.lake.privacy import erasures, sealing
from piste.lake.privacy.erasures import Erased
from piste.lake.privacy.key import Key, ensure_key, has_key, key_of
from piste.lake.privacy.traces import Traces
from piste.lake.table import Table
from piste.model.bad_row import Json

_SEALING = "privacy.sealing"
_OFF, _BEGUN, _ON = range(3)


class Guard:
    """Its answers hold for a table's snapshot, so ask within `Table.change`."""

    def __init__(self, failures_table: Table) -> None:
        """Raises `PisteError` if the lake needs a key that is not here."""
        self._failures = failures_table
        self._erased = erasures.read(failures_table.lake)
        self._key: Key | None = None
        self._key_stamp = 0
        if self.seals:
            _ = self.key

    @property
    def seals(self) -> bool:
        return self._failures.counter(_SEALING) != _OFF

    @property
    def key(self) -> Key:
        """Read again after each commit: what is sealed under a lost or replaced key is lost."""
        if not self._key or self._key_stamp != self._failures.stamp:
            self._key, self._key_stamp = key_of(self._failures), self._failures.stamp
        return self._key

    def key_if_any(self) -> Key | None:
        return self.key if has_key(self._failures) else None

    def start_sealing(self) -> None:
        """From now on every writer seals. The failures stored so far are sealed too."""
        table = self._failures
        if table.counter(_SEALING) == _ON:
            return
        key, was_cut_off = ensure_key(table), self.seals
        erasures.advance(table, _SEALING, _BEGUN)

        def is_clear(rows: pa.Table) -> pa.ChunkedArray:
            return pc.invert(pc.starts_with(rows["bad_row"], failures.SEALED))

        seal = partial(rewrite.with_edited_rows, edit=partial(sealing.sealed, key=key))
        rewrite.rewrite(table, ["bad_row"], is_clear, edit=seal)
        if was_cut_off or table.files():
            vacuum.delete_unreferenced(table)
        erasures.advance(table, _SEALING, _ON)

    def stop_sealing(self) -> None:
        """What is sealed stays so."""
        table = self._failures
        if self.seals:
            table.change(lambda: table.commit([], table.next_stamp(), {_SEALING: _OFF}))

    def stored(self, columns: Json) -> Json:
        """A failure's columns as the table may hold them."""
        return sealing.sealed(columns, self.key) if self.seals else columns

    def erased(self, table: Table) -> Erased:
        if table.counter(erasures.NUMBER) > self._erased.number:
            self._erased = erasures.read(table.lake)
        return self._erased

    def erased_events(self, table: Table, lines: Lines) -> set[int]:
        if not (erased := self.erased(table)):
            return set()
        return set(pc.indices_nonzero(erased.among_lines(lines)).to_pylist())

    def erased_failures(self, rows: Sequence[Json]) -> set[int]:
        """Those to leave out. One that is shared with other people is edited in place."""
        if not (erased := self.erased(self._failures)):
            return set()
        traces, gone = Traces(erased), set()
        for position, row in enumerate(rows):
            record = row["bad_row"].encode()
            if (kept := traces.bad_row(record)) is None:
                gone.add(position)
            elif kept is not record:
                row |= failures.payload_columns(kept)
        return gone
