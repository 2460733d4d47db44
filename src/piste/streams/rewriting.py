"""Edits the records of an embedded stream in place, beside its producers and consumers."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from piste import disk
from piste.errors import TransientError
from piste.model.erased import ERASED
from piste.streams import chunks
from piste.streams.embedded import APPENDED, FORMAT, MARK

Edit = Callable[[bytes], bytes | None]
"""Returns the record itself to leave it, and None to erase it."""

_POLL_SECONDS = 0.1
_LOG_SECONDS = 60


def rewrite(
    path: Path, edit: Edit, span: range | None = None, *, dry_run: bool = False
) -> set[int]:
    """Returns the places of the records that changed, whose old bytes are in neither file nor log.

    `span` runs between two positions, and by default to the present end.
    """
    changed: set[int] = set()
    with _open(path) as db:
        if not dry_run:
            db.execute(MARK)  # A new chunk may be of a later format than the file.
        position, last = (0, _end(db)) if span is None else (span.start, span.stop)
        query = "SELECT id, records FROM chunks WHERE id > ? AND id <= ? ORDER BY id LIMIT 16"
        while rows := db.execute(query, (position, last)).fetchall():
            for position, packed in rows:
                old = chunks.unpack(packed)
                edited = (record if record == ERASED else edit(record) for record in old)
                new = [ERASED if record is None else record for record in edited]
                pairs = enumerate(zip(old, new, strict=True), position - len(old))
                changed.update(place for place, (one, other) in pairs if one is not other)
                if new != old and not dry_run:
                    update = "UPDATE chunks SET records = ? WHERE id = ?"
                    db.execute(update, (chunks.pack(new), position))
        if not dry_run:
            _empty_log(db, path)
    return changed


def positions(path: Path) -> dict[str, int]:
    """By group, how many records it has finished."""
    with _open(path) as db:
        return dict(db.execute("SELECT name, position FROM groups"))


def unread(path: Path, groups: Collection[str]) -> range:
    """The records that not all of those groups have finished. With none there, every record."""
    with _open(path) as db:
        return range(_slowest(db, groups), _end(db))


def await_readers(path: Path, groups: Collection[str], position: int, seconds: float) -> int:
    """Wait for those groups to reach `position`. Returns where they are, in time or not."""
    deadline = time.monotonic() + seconds
    with _open(path) as db:
        while (reached := _slowest(db, groups)) < position and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    return reached


def _slowest(db: sqlite3.Connection, groups: Collection[str]) -> int:
    rows = db.execute("SELECT name, position FROM groups")
    return min((int(position) for name, position in rows if name in groups), default=0)


def _end(db: sqlite3.Connection) -> int:
    return int(db.execute(f"SELECT {APPENDED}").fetchone()[0])


def _empty_log(db: sqlite3.Connection, path: Path) -> None:
    deadline = time.monotonic() + _LOG_SECONDS
    db.execute("PRAGMA busy_timeout = 500")  # Producers are held up while it waits.
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise TransientError(
                f"A reader, such as a backup, is keeping old records in the log of {path}. "
                "Run this again when it has ended."
            )
        time.sleep(_POLL_SECONDS)


@contextmanager
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    with (
        disk.outages(path),
        closing(disk.open_sqlite(path, "SELECT 1", version=FORMAT, durable=True)) as db,
    ):
        yield db
