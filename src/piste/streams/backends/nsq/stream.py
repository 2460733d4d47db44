"""An NSQ topic as a stream. A group is a channel."""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from piste.streams.backends.nsq import NsqEndpoint
from piste.streams.backends.nsq.reader import Reader
from piste.streams.backends.nsq.wire import Wire, outages, sized
from piste.streams.protocol import Keys, Lag
from piste.streams.readers import ReadByGroup
from piste.streams.records import slices

_TOO_BIG = re.compile(r"E_BAD_(MESSAGE|BODY) .*too big \d+ > (\d+)")


class NsqStream(ReadByGroup):
    def __init__(self, settings: NsqEndpoint) -> None:
        super().__init__(partial(Reader, settings))
        self._settings = settings
        self._wire: Wire | None = None
        # nsqd tells its limits only to those who pass them.
        self._limits = {"MESSAGE": settings.max_bytes, "BODY": max(5 << 20, settings.max_bytes + 8)}

    def largest_record(self) -> int:
        return min(self._limits["MESSAGE"], self._limits["BODY"] - 8)

    def append(self, records: Sequence[bytes], keys: Keys | None = None) -> None:
        command = f"MPUB {self._settings.topic}\n".encode()
        for part in slices([len(r) + 4 for r in records], self._limits["BODY"] - 4, 10_000):
            body = struct.pack(">I", len(records[part])) + b"".join(map(sized, records[part]))
            with self._connected() as wire:
                wire.ask(command + sized(body))

    def probe(self) -> None:
        with self._connected() as wire:
            wire.identify(None)

    def lag(self, group: str) -> Lag:
        return Lag(Reader(self._settings, group).lag())

    def close(self) -> None:
        self._hang_up()
        super().close()

    @contextmanager
    def _connected(self) -> Iterator[Wire]:
        host, port = self._settings.host, self._settings.port
        with outages(self._settings.topic, host, port):
            try:
                self._wire = self._wire or Wire(host, port, heartbeat_seconds=None)
                yield self._wire
            except OSError as error:
                self._hang_up()
                if limit := _TOO_BIG.match(str(error)):
                    self._limits[limit[1]] = int(limit[2])
                raise

    def _hang_up(self) -> None:
        if self._wire:
            self._wire.close()
        self._wire = None
