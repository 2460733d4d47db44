"""Reads one worker's share of a stream's shards."""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from piste.errors import TransientError
from piste.streams.backends.kinesis import KinesisEndpoint, aws, shards
from piste.streams.backends.kinesis.checkpoints import FINISHED, Checkpoint, Checkpoints
from piste.streams.protocol import Batch

_BETWEEN_READS_SECONDS = 0.25  # All readers of a shard share five calls a second.
_AFTER_THROTTLING_SECONDS = 1.0
_SURVEY_SECONDS = 10.0
_SURVEY_WHILE_WAITING_SECONDS = 1.0


@dataclass
class _Cursor:
    shard: str
    saved: Checkpoint
    fetched: Checkpoint
    iterator: str | None = None
    ended: bool = False
    due: float = 0.0


class Reader:
    def __init__(self, kinesis: Any, settings: KinesisEndpoint, group: str) -> None:
        self._kinesis, self._settings, self._group = kinesis, settings, group
        self._checkpoints = Checkpoints(settings, settings.table(group))
        self._cursors: dict[str, _Cursor] = {}
        self._held: deque[tuple[str, str, bytes]] = deque()
        self._handed_out: dict[str, str] = {}
        self._batches = self._last_finished_batch = 0
        self._next_survey = 0.0

    def read(self, timeout: float, max_bytes: int) -> Batch:
        deadline = time.monotonic() + timeout
        while True:
            self._retire_ended_shards()
            if time.monotonic() >= self._next_survey:
                self._survey()
            self._fetch(max_bytes)
            if self._held or (remaining := deadline - time.monotonic()) <= 0:
                break
            time.sleep(min(remaining, _BETWEEN_READS_SECONDS))
        records = []
        while self._held and max_bytes > 0:
            shard, sequence_number, record = self._held.popleft()
            self._handed_out[shard] = sequence_number
            records.append(record)
            max_bytes -= len(record)
        self._batches += 1
        position = self._batches, dict(self._handed_out)
        return Batch(self._group, records, position, behind=bool(self._held))

    def commit(self, position: Any) -> None:
        number, marks = position
        if number <= self._last_finished_batch:
            return
        for shard, mark in marks.items():
            if (cursor := self._cursors.get(shard)) and cursor.saved.mark != mark:
                self._checkpoints.save(shard, Checkpoint(mark))
                cursor.saved = Checkpoint(mark)
        self._last_finished_batch = number

    def seconds_behind(self) -> float:
        """The age of the oldest record that the group has not finished."""
        family, saved = self._look(create=False)
        saved |= shards.first_checkpoints(family, saved, self._settings.start_time())
        ages = [0.0]
        for shard in family:
            if saved[shard] != FINISHED:
                iterator = self._iterator(shard, saved[shard])
                page = self._kinesis.get_records(ShardIterator=iterator, Limit=1)
                arrivals = [record["ApproximateArrivalTimestamp"] for record in page["Records"]]
                ages += [time.time() - arrival.timestamp() for arrival in arrivals]
                ages.append(page.get("MillisBehindLatest", 0) / 1000)
        return max(ages)

    def _look(self, *, create: bool) -> tuple[shards.Family, dict[str, Checkpoint]]:
        saved = self._checkpoints.load(create=create)  # First, as a shard may end in between.
        family = shards.list_shards(self._kinesis, self._settings.stream_name)
        if any(saved.get(shard) == FINISHED for shard in shards.still_open(family)):
            raise self._foreign_checkpoints()
        return family, saved

    def _foreign_checkpoints(self) -> TransientError:
        return TransientError(
            f"The DynamoDB table {self._settings.table(self._group)} has the checkpoints of "
            f"another stream than {self._settings.stream_name}, or of an earlier one of that name. "
            "Set another appName, or stop the table's readers and delete it."
        )

    def _survey(self) -> None:
        family, saved = self._look(create=True)
        if new := shards.first_checkpoints(family, saved, self._settings.start_time()):
            for shard, checkpoint in new.items():
                self._checkpoints.begin(shard, checkpoint)
            saved = new | self._checkpoints.load(create=True)
        for shard, checkpoint in saved.items():
            if checkpoint.mark == "LATEST" and shard in family and self._is_mine(shard):
                # The client library's. Each new iterator would skip what has come since.
                saved[shard] = Checkpoint("AT_TIMESTAMP", int(time.time() * 1000))
                self._checkpoints.save(shard, saved[shard])
        mine = [shard for shard in family if self._is_mine(shard) and saved[shard] != FINISHED]
        self._cursors = {
            shard: self._cursors.get(shard) or _Cursor(shard, saved[shard], saved[shard])
            for shard in mine
            if shards.is_ready(shard, family, saved)
        }
        waiting = len(self._cursors) < len(mine)
        pause = _SURVEY_WHILE_WAITING_SECONDS if waiting else _SURVEY_SECONDS
        self._next_survey = time.monotonic() + pause

    def _is_mine(self, shard: str) -> bool:
        number = int(shard.rpartition("-")[2])
        return number % self._settings.worker_count == self._settings.worker_index

    def _retire_ended_shards(self) -> None:
        for cursor in list(self._cursors.values()):
            if cursor.ended and cursor.saved == cursor.fetched:
                self._checkpoints.save(cursor.shard, FINISHED)
                del self._cursors[cursor.shard]
                self._handed_out.pop(cursor.shard, None)
                self._next_survey = 0.0

    def _fetch(self, max_bytes: int) -> None:
        held = sum(len(record) for *_, record in self._held)
        for cursor in sorted(self._cursors.values(), key=lambda cursor: cursor.due):
            if held >= max_bytes:
                return
            if not cursor.ended and cursor.due <= time.monotonic():
                for record in self._next_records(cursor):
                    self._held.append((cursor.shard, record["SequenceNumber"], record["Data"]))
                    held += len(record["Data"])

    def _next_records(self, cursor: _Cursor) -> list[dict[str, Any]]:
        cursor.due = time.monotonic() + _BETWEEN_READS_SECONDS
        try:
            cursor.iterator = cursor.iterator or self._iterator(cursor.shard, cursor.fetched)
            page = self._kinesis.get_records(
                ShardIterator=cursor.iterator, Limit=self._settings.max_records
            )
        except ClientError as error:
            if aws.code(error) in aws.THROTTLED:
                cursor.due = time.monotonic() + _AFTER_THROTTLING_SECONDS
                return []
            cursor.iterator = None
            if aws.code(error) == "ExpiredIteratorException":
                return []
            raise
        # An empty page is not the end. Only the lack of a next one is.
        cursor.iterator = page.get("NextShardIterator")
        cursor.ended = not cursor.iterator
        if records := page["Records"]:
            cursor.fetched = Checkpoint(records[-1]["SequenceNumber"])
        return list(records)

    def _iterator(self, shard: str, after: Checkpoint) -> str:
        try:
            answer = self._kinesis.get_shard_iterator(
                StreamName=self._settings.stream_name, ShardId=shard, **after.iterator_arguments()
            )
        except ClientError as error:
            if after.mark.isdigit() and aws.code(error) == "InvalidArgumentException":
                raise self._foreign_checkpoints() from error
            raise
        return str(answer["ShardIterator"])
