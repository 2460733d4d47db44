"""Group commit: the requests that arrive during one write share the next."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from piste.streams import Stream

log = logging.getLogger(__name__)


class Sink:
    def __init__(self, stream: Stream) -> None:
        self.healthy = True
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._writer = ThreadPoolExecutor(max_workers=1)
        self._writing = False
        self._records: list[bytes] = []
        self._waiters: list[asyncio.Future[bool]] = []

    def store(self, record: bytes) -> asyncio.Future[bool]:
        """Resolves to True once the record is durable, or to False if that is not certain."""
        waiter = self._loop.create_future()
        self._records.append(record)
        self._waiters.append(waiter)
        if not self._writing:
            self._writing = True
            # After the other requests that are ready now, so that they join this write.
            self._loop.call_soon(self._start_write)
        return waiter

    def close(self) -> None:
        self._writer.shutdown()

    def _start_write(self) -> None:
        self._writer.submit(self._write, self._records, self._waiters)
        self._records, self._waiters = [], []

    def _write(self, records: list[bytes], waiters: list[asyncio.Future[bool]]) -> None:
        failure = None
        try:
            self._stream.append(records)
        except Exception as error:
            failure = error
        self._loop.call_soon_threadsafe(self._finish_write, waiters, failure)

    def _finish_write(self, waiters: list[asyncio.Future[bool]], failure: Exception | None) -> None:
        stored = failure is None
        if stored != self.healthy:
            log.warning("Storing again." if stored else f"{failure} Answering 503 until then.")
            self.healthy = stored
        if self._records:
            self._start_write()
        else:
            self._writing = False
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(stored)
