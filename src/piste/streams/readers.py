"""The reading half of a stream, for the backends that keep a reader for each group."""

from collections.abc import Callable
from typing import Any, Protocol

from piste.streams.protocol import Batch


class Reader(Protocol):
    def read(self, timeout: float, max_bytes: int) -> Batch: ...

    def commit(self, position: Any) -> None: ...

    def close(self) -> None: ...


class ReadByGroup:
    def __init__(self, new_reader: Callable[[str], Reader]) -> None:
        self._new_reader = new_reader
        self._readers: dict[str, Reader] = {}

    def read(self, group: str, timeout: float, max_bytes: int) -> Batch:
        if group not in self._readers:
            self._readers[group] = self._new_reader(group)
        return self._readers[group].read(timeout, max_bytes)

    def commit(self, batch: Batch) -> None:
        self._readers[batch.group].commit(batch.position)

    def close(self) -> None:
        while self._readers:
            self._readers.popitem()[1].close()
