"""A stream in one SQLite file, shared by the processes of one machine.

Invariants:
- One `append` is one transaction and one fsync. Records are packed into chunks, a row each.
- A chunk's id is the number of records ever appended up to its end. Ids only grow, even after
  trimming, so a group's position is simply how many records it has finished.
- A chunk is deleted only when every group has passed it and it is older than the retention, or
  the disk is short of room. With no group yet, nothing is deleted.
- A group's counters commit with its position. `FINISHED` counts the records that were really
  handed to it, so it is a check on the positions and not a copy of them.
"""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from piste import disk
from piste.config import Duration
from piste.errors import TransientError
from piste.streams import chunks
from piste.streams.protocol import Batch, Keys, Lag, Progress
from piste.streams.room import Room
from piste.streams.start import StartSettings
from piste.streams.trimming import Trimmer

FORMAT = 2
FINISHED = "finished"
SKIPPED = "skipped"
"""The counter of the records that came before a group's initial position."""

_TABLES = """
    CREATE TABLE IF NOT EXISTS chunks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, appended_at REAL NOT NULL, records BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS groups (name TEXT PRIMARY KEY, position INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS identity AS SELECT lower(hex(randomblob(8))) AS id
"""
_COUNTERS = """
    CREATE TABLE IF NOT EXISTS counters (
        reader TEXT, name TEXT, value INTEGER NOT NULL, PRIMARY KEY (reader, name)) WITHOUT ROWID
"""
MARK = f"PRAGMA user_version = {FORMAT}"
APPENDED = "coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'chunks'), 0)"

_LARGEST_RECORD = 900_000_000  # SQLite's rows end at a billion bytes.
_POLL_SECONDS = 0.05
_LOCK_WAIT_SECONDS = 3.0  # Under the 5 seconds after which the JavaScript tracker gives up.
_KEPT_LOG_BYTES = 4 << 20


class StreamSettings(StartSettings):
    retention: Duration = Field(
        default=timedelta(hours=1),
        description="How long a record is kept once every consumer has passed it.",
    )
    reserve_bytes: int | None = Field(
        default=None,
        ge=0,
        description="With less free disk space than this, the collector answers 503. "
        "The default is a tenth of the disk, from 64 MiB to 1 GiB.",
    )


class _Cursor(NamedTuple):
    position: int
    finished: int


class EmbeddedStream:
    def __init__(self, path: Path, settings: StreamSettings) -> None:
        self.is_entrance = False
        """Whether new requests come in here. They must leave the disk's whole reserve free."""
        self._path = path
        self._start: StartSettings = settings
        self._cursors: dict[str, _Cursor] = {}
        with disk.outages(self._path):
            self._db = disk.open_sqlite(
                path, _TABLES, version=FORMAT, durable=True, wait=_LOCK_WAIT_SECONDS
            )
            if self._db.execute("PRAGMA user_version").fetchone()[0] < FORMAT:
                self._db.execute(MARK)  # An earlier format's chunks are read as they are.
            # A checkpoint runs inside a commit. Short ones hide behind the next group's requests.
            self._db.execute("PRAGMA wal_autocheckpoint = 128")
            self._db.execute(f"PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}")
            self._id: str = self._db.execute("SELECT id FROM identity").fetchone()[0]
            self.room = Room(path.parent, settings.reserve_bytes)
            self._trimmer = Trimmer(self._db, settings.retention.total_seconds(), self.room)
            if not self.appended():
                self._trimmer.make_shrinkable()

    def largest_record(self) -> int:
        return _LARGEST_RECORD

    def append(self, records: Sequence[bytes], keys: Keys | None = None) -> None:
        if not records:
            return
        insert = f"INSERT INTO chunks VALUES ({APPENDED} + ?, ?, ?)"
        rows = [(len(some), time.time(), chunks.pack(some)) for some in chunks.cut(records)]
        with disk.outages(self._path):
            self._require_room(sum(len(packed) for _, _, packed in rows))
            if len(rows) == 1:
                # A lone statement commits by itself, so a busy caller hands over the GIL once.
                self._db.execute(insert, rows[0])
            else:
                with disk.transaction(self._db):
                    self._db.executemany(insert, rows)

    def read(self, group: str, timeout: float, max_bytes: int) -> Batch:
        deadline = time.monotonic() + timeout
        with disk.outages(self._path):
            if group not in self._cursors:
                self._cursors[group] = self._join(group)
            self._trimmer.trim_when_due()
            position, finished = self._cursors[group]
            while True:
                records, position = self._records_after(position, max_bytes)
                remaining = deadline - time.monotonic()
                if records or remaining <= 0:
                    cursor = self._cursors[group] = _Cursor(position, finished + len(records))
                    progress = Progress(self._id, position, position - len(records))
                    return Batch(group, records, cursor, progress)
                time.sleep(min(_POLL_SECONDS, remaining))

    def commit(self, batch: Batch) -> None:
        cursor = batch.position
        assert isinstance(cursor, _Cursor)
        move = "UPDATE groups SET position = ?1 WHERE name = ?2 AND position < ?1"
        add = "INSERT INTO counters VALUES (?, ?, ?3) ON CONFLICT DO UPDATE SET value = value + ?3"
        with disk.outages(self._path), disk.transaction(self._db):
            if self._db.execute(move, (cursor.position, batch.group)).rowcount:
                values = (batch.group, FINISHED, cursor.finished)
                self._db.execute("REPLACE INTO counters VALUES (?, ?, ?)", values)
                self._db.executemany(add, [(batch.group, *one) for one in batch.tally.items()])

    def lag(self, group: str) -> Lag:
        with disk.outages(self._path):
            return lag_of(self._db, group)

    def probe(self) -> None:
        with disk.outages(self._path):
            self._require_room(0)
            self._db.execute(MARK)  # A write that changes nothing.

    def close(self) -> None:
        self._db.close()

    def appended(self) -> int:
        """How many records the stream has ever taken."""
        with disk.outages(self._path):
            return int(self._db.execute(f"SELECT {APPENDED}").fetchone()[0])

    def _require_room(self, size: int) -> None:
        try:
            self.room.require(size, whole_reserve=self.is_entrance)
        except TransientError:
            self._trimmer.trim_when_due()  # The reader may be held up by the same shortage.
            raise

    def _join(self, group: str) -> _Cursor:
        query = """SELECT position, value FROM groups JOIN counters ON reader = groups.name
                   WHERE reader = ? AND counters.name = ?"""
        self._db.execute(_COUNTERS)
        if not (joined := self._db.execute(query, (group, FINISHED)).fetchone()):
            start = self._start.start_time()
            before = "SELECT id FROM chunks WHERE appended_at < ? ORDER BY id DESC LIMIT 1"
            last = start and self._db.execute(before, (start.timestamp(),)).fetchone()
            skipped = last[0] if last else 0
            # A group from before there were counters has finished all that it has passed.
            count = """INSERT OR IGNORE INTO counters
                       SELECT name, ?, position * ? FROM groups WHERE name = ?"""
            with disk.transaction(self._db):
                insert = "INSERT OR IGNORE INTO groups VALUES (?, ?)"
                is_new = bool(self._db.execute(insert, (group, skipped)).rowcount)
                self._db.executemany(
                    count, [(SKIPPED, is_new, group), (FINISHED, not is_new, group)]
                )
                joined = self._db.execute(query, (group, FINISHED)).fetchone()
        return _Cursor(*joined)

    def _records_after(self, position: int, max_bytes: int) -> tuple[list[bytes], int]:
        records: list[bytes] = []
        query = "SELECT id, records FROM chunks WHERE id > ? ORDER BY id"
        with closing(self._db.execute(query, (position,))) as rows:
            for chunk_id, packed in rows:
                records += (unpacked := chunks.unpack(packed))
                position = chunk_id
                self._trimmer.traffic += len(packed)
                max_bytes -= sum(map(len, unpacked))
                if max_bytes <= 0:
                    break
        return records, position


def file_of(data: Path, name: str) -> Path:
    return data / "streams" / f"{name}.sqlite"


def lag_of(db: sqlite3.Connection, group: str) -> Lag:
    query = f"""
        SELECT {APPENDED} - position,
               (SELECT appended_at FROM chunks WHERE id > position ORDER BY id LIMIT 1)
        FROM (SELECT coalesce(max(position), 0) AS position FROM groups WHERE name = ?)"""
    records, oldest = db.execute(query, (group,)).fetchone()
    return Lag(records, max(0.0, time.time() - oldest) if oldest else 0.0)
