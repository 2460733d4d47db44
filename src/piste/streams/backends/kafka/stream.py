"""A Kafka topic as a stream."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from piste.streams.backends.kafka import KafkaEndpoint
from piste.streams.backends.kafka.reader import Reader
from piste.streams.backends.kafka.writer import Writer
from piste.streams.protocol import Keys, Lag
from piste.streams.readers import ReadByGroup


class KafkaStream(ReadByGroup):
    def __init__(self, settings: KafkaEndpoint) -> None:
        super().__init__(partial(Reader, settings))
        self._settings = settings
        self._writer = Writer(settings)
        self._writer.check_settings()

    def largest_record(self) -> int:
        return self._writer.largest_record()

    def append(self, records: Sequence[bytes], keys: Keys | None = None) -> None:
        if records:
            self._writer.append(records, keys)

    def lag(self, group: str) -> Lag:
        with closing(Reader(self._settings, group)) as onlooker:
            return Lag(onlooker.lag())

    def probe(self) -> None:
        self._writer.probe()

    def close(self) -> None:
        self._writer.close()
        super().close()
