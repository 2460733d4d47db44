"""One member of a consumer group. It commits only what the stage has finished.

librdkafka carries its offsets over to a topic that is deleted and made again, and so skips the new
topic's first records. The topic's id tells the two apart, so it is checked before each commit.
"""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient

from piste.streams.backends.kafka import KafkaEndpoint
from piste.streams.backends.kafka.client import ASK_SECONDS, Connection
from piste.streams.protocol import Batch

log = logging.getLogger(__name__)

_WARN_EVERY_SECONDS = 30.0
_SURVEY_SECONDS = 5.0

Offsets = dict[int, int]
"""For each partition, the offset to read next."""


class _ClientLog:
    """Takes librdkafka's warnings, which are all that tells of a saved position that expired."""

    def log(self, _level: int, _format: str, facility: str, _client: str, text: str) -> None:
        if facility == "OFFSET" and "out of range" in text:
            log.warning(
                "Kafka no longer has the next record to read (%s). Any that expired unread are "
                "lost: raise the topic's retention.",
                text.partition(": ")[2],  # Without the thread's name.
            )


class Reader:
    def __init__(self, settings: KafkaEndpoint, group: str) -> None:
        self._settings, self._group = settings, group
        self._connection = Connection(settings)
        self._consumer = self._new_consumer()
        self._closing = ExitStack()
        self._topic_id: str | None = None
        self._gathered: list[Any] = []
        self._handed_out: Offsets = {}
        self._finished: Offsets = {}
        self._batches = self._last_finished_batch = 0
        self._next_warning = self._next_survey = self._last_read = 0.0

    def read(self, timeout: float, max_bytes: int) -> Batch:
        with self._connection.outages():
            if time.monotonic() >= self._next_survey:
                self._survey()
            self._send_finished()
            self._gather(time.monotonic() + timeout, max_bytes)
        messages, self._gathered = self._gathered, []
        self._handed_out |= {message.partition(): message.offset() + 1 for message in messages}
        if time.monotonic() - self._last_read > timeout + ASK_SECONDS:
            self._connection.trouble = None  # Saved up during an outage that has ended.
        elif not messages and self._connection.trouble:
            self._warn(self._connection.trouble)
        self._last_read = time.monotonic()
        self._batches += 1
        records = [message.value() or b"" for message in messages]
        return Batch(self._group, records, (self._batches, dict(self._handed_out)))

    def commit(self, position: Any) -> None:
        number, offsets = position
        if number > self._last_finished_batch:
            self._last_finished_batch = number
            self._finished = {p: offset for p, offset in offsets.items() if p in self._handed_out}
            self._send_finished()

    def lag(self) -> int:
        with self._connection.outages():
            behind = 0
            for saved in self._saved_positions():
                first, end = self._consumer.get_watermark_offsets(saved, timeout=ASK_SECONDS)
                behind += max(0, end - max(first, saved.offset))
            return behind

    def close(self) -> None:
        with self._closing:
            self._consumer.close()

    @cached_property
    def _admin(self) -> AdminClient:
        # As in Java. The broker still decides.
        properties = {"allow.auto.create.topics": True} | self._settings.consumer_conf
        return self._closing.enter_context(self._connection.client(AdminClient, properties))

    def _new_consumer(self) -> Consumer:
        properties = {
            "fetch.queue.backoff.ms": 10,  # The default idles for a second when the queue is full.
            **self._settings.consumer_conf,
            "group.id": self._settings.app_name or self._group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            # Also for a partition that is added later: `_save_the_start` sees to any other start.
            "auto.offset.reset": "earliest",
            "logger": _ClientLog(),
            "log_level": 4,
        }
        return self._connection.client(Consumer, properties)

    def _survey(self) -> None:
        """Also what raises in an outage: a consumer only falls silent."""
        topic_id = self._ask_topic_id()
        if self._topic_id is None:
            self._save_the_start()
            self._subscribe()
        elif topic_id != self._topic_id:
            name = self._settings.topic_name
            log.warning("The Kafka topic %s has been made again. Reading it from its start.", name)
            self._replace_consumer()
        self._topic_id, self._next_survey = topic_id, time.monotonic() + _SURVEY_SECONDS

    def _ask_topic_id(self) -> str:
        self._connection.partitions(self._admin)
        topics = TopicCollection([self._settings.topic_name])
        (answer,) = self._admin.describe_topics(topics, request_timeout=ASK_SECONDS).values()
        return str(answer.result().topic_id)

    def _replace_consumer(self) -> None:
        self._gathered, self._handed_out, self._finished = [], {}, {}
        self._consumer.close()
        self._consumer = self._new_consumer()
        self._subscribe()

    def _subscribe(self) -> None:
        self._consumer.subscribe([self._settings.topic_name], on_revoke=self._give_up)

    def _save_the_start(self) -> None:
        start = self._settings.start_time()
        if start and all(saved.offset < 0 for saved in self._saved_positions()):
            # Committed at once, or a restart before the first batch would skip again.
            millis = int(start.timestamp() * 1000)
            times = self._named((p, millis) for p in self._connection.partitions(self._consumer))
            latest = self._settings.initial_position == "LATEST"
            ends = [self._consumer.get_watermark_offsets(p, timeout=ASK_SECONDS)[1] for p in times]
            found = times if latest else self._consumer.offsets_for_times(times, ASK_SECONDS)
            offsets = self._named(
                (first.partition, end if latest or first.offset < 0 else first.offset)
                for first, end in zip(found, ends, strict=True)
            )
            self._consumer.commit(offsets=offsets, asynchronous=False)

    def _gather(self, deadline: float, max_bytes: int) -> None:
        poll = self._consumer.poll
        while max_bytes > 0:
            message = poll(0 if self._gathered else max(0, deadline - time.monotonic()))
            if message is None:
                return
            if not (error := message.error()):
                self._gathered.append(message)
                max_bytes -= len(message) + 1
            elif error.fatal():
                self._replace_consumer()
                raise KafkaException(error)
            else:
                self._warn(error)  # The client recovers by itself.

    def _give_up(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._send_finished()
        gone = {partition.partition for partition in partitions}
        self._gathered = [m for m in self._gathered if m.partition() not in gone]
        for partition in gone:
            self._handed_out.pop(partition, None)
            self._finished.pop(partition, None)

    def _send_finished(self) -> None:
        if not self._finished:
            return
        try:
            if self._ask_topic_id() != self._topic_id:
                self._next_survey = 0.0
                return
            offsets = self._named(self._finished.items())
            results = self._consumer.commit(offsets=offsets, asynchronous=False)
            self._finished = {r.partition: r.offset for r in results if r.error}
        except KafkaException as error:
            # Not raised: a rebalance ends only if we go on reading. The next read tries again.
            if error.args[0].code() != KafkaError.REBALANCE_IN_PROGRESS:
                self._warn(error.args[0])

    def _saved_positions(self) -> list[TopicPartition]:
        partitions = self._connection.partitions(self._consumer)
        return self._consumer.committed(self._named((p, 0) for p in partitions), 3 * ASK_SECONDS)

    def _named(self, offsets: Iterable[tuple[int, int]]) -> list[TopicPartition]:
        return [TopicPartition(self._settings.topic_name, *pair) for pair in offsets]

    def _warn(self, error: KafkaError) -> None:
        outage = self._connection.outage(error)
        if time.monotonic() > self._next_warning:
            self._next_warning = time.monotonic() + _WARN_EVERY_SECONDS
            log.warning("%s Retrying.", outage)
