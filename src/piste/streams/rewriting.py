"""Edits the records of an embedded stream in place, beside its producers and consumers."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from piste import disk
from piste.errors import TransientError
from piste.model.erased import ERASED
from piste.streams import chunks
from piste.streams.embedded import FORMAT, MARK

Edit = Callable[[bytes], bytes | None]
"""Returns the record itself to leave it, and None to erase it."""

_POLL_SECONDS = 0.1
_LOG_SECONDS = 60


def rewrite(path: Path, edit: Edit, *, dry_run: bool = False) -> int:
    """Returns how many records changed. Their old bytes are then in neither file nor log."""
    changed = position = 0
    with _open(path) as db:
        if not dry_run:
            db.execute(MARK)  # A new chunk may be of a later format than the file.
        (last,) = db.execute("SELECT coalesce(max(id), 0) FROM chunks").fetchone()
        query = "SELECT id, records FROM chunks WHERE id > ? AND id <= ? ORDER BY id LIMIT 16"
        while rows := db.execute(query, (position, last)).fetchall():
            for position, packed in rows:
                old = chunks.unpack(packed)
                edited = (record if record == ERASED else edit(record) for record in old)
                new = [ERASED if record is None else record for record in edited]
                changed += sum(one is not other for one, other in zip(old, new, strict=True))
                if new != old and not dry_run:
                    update = "UPDATE chunks SET records = ? WHERE id = ?"
                    db.execute(update, (chunks.pack(new), position))
        if not dry_run:
            _empty_log(db, path)
    return changed


def groups(path: Path) -> list[str]:
    with _open(path) as db:
        return [name for (name,) in db.execute("SELECT name FROM groups")]


def await_batch(path: Path, group: str, seconds: float) -> bool:
    """Wait until a group has finished any batch that it holds now. False if time runs out."""
    deadline = time.monotonic() + seconds
    query = "SELECT max(position) FROM groups WHERE name = ?"
    with _open(path) as db:
        (held,) = db.execute(query, (group,)).fetchone()
        if db.execute("SELECT 1 FROM chunks WHERE id > ?", (held,)).fetchall():
            while db.execute(query, (group,)).fetchone() == (held,):
                if time.monotonic() > deadline:
                    return False
                time.sleep(_POLL_SECONDS)
    return True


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
