"""What an embedded stream says of one reader, as of one moment. It changes nothing."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from piste import disk
from piste.streams import chunks
from piste.streams.embedded import APPENDED, FINISHED, FORMAT, lag_of
from piste.streams.protocol import Lag


@dataclass(frozen=True)
class Ledger:
    stream_id: str = ""
    appended: int = 0
    position: int = 0
    counters: Counter[str] = field(default_factory=Counter)
    lag: Lag = Lag(0, 0.0)  # noqa: RUF009 - It is a tuple.
    held: int = 0
    """The records found in the file past the position, or past `after` if that is later."""


def read(path: Path, group: str, after: int | None = 0) -> Ledger:
    """With `after` None, the held records are not counted. A missing stream is an empty one."""
    if not path.exists():
        return Ledger()
    with disk.outages(path), closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN")
        if not (version := db.execute("PRAGMA user_version").fetchone()[0]):
            return Ledger()
        disk.check_format(path, version, FORMAT)
        query = f"""SELECT (SELECT id FROM identity), {APPENDED}, coalesce(max(position), 0)
                    FROM groups WHERE name = ?"""
        stream_id, appended, position = db.execute(query, (group,)).fetchone()
        counters = {FINISHED: position}  # Until a reader from before there were counters rejoins.
        if db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'counters'").fetchone():
            counters.update(
                db.execute("SELECT name, value FROM counters WHERE reader = ?", [group])
            )
        lag = lag_of(db, group)
        held = 0 if after is None else _count(db, max(position, after))
    return Ledger(stream_id, appended, position, Counter(counters), lag, held)


def _count(db: sqlite3.Connection, after: int) -> int:
    """From each chunk's own head, and not from the ids that it is to check."""
    count = 0
    for (chunk,) in db.execute("SELECT id FROM chunks WHERE id > ?", (after,)):
        with db.blobopen("chunks", "records", chunk, readonly=True) as blob:
            count += chunks.count(blob.read(chunks.HEAD_BYTES))
    return count
