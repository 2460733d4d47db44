"""What every stream backend promises. `tests/streams/test_contract.py` holds each to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol


class Progress(NamedTuple):
    """How many records a stream had ever taken, up to and including a batch."""

    stream_id: str
    records: int


@dataclass(frozen=True)
class Batch:
    group: str
    records: list[bytes]
    position: object = None
    """Opaque: only the backend that made the batch may look inside."""
    progress: Progress | None = None
    """Set by backends that number their records, so that a batch read twice is counted once."""


class Stream(Protocol):
    """Delivers each record at least once to each consumer group.

    An outage raises `TransientError`. One thread uses a handle at a time.
    """

    def append(self, records: Sequence[bytes]) -> None:
        """Block until all are durable. Retrying after an error may duplicate."""

    def read(self, group: str, timeout: float, max_bytes: int) -> Batch:
        """Return the group's next records, or an empty batch after `timeout` seconds.

        A batch ends soon after `max_bytes`, and holds at least one record however large.
        Reading again moves on, committed or not.
        """

    def commit(self, batch: Batch) -> None:
        """Record that the group has finished with this batch and those before it."""

    def close(self) -> None:
        """Release resources. Never commits, so a new handle reads uncommitted records again."""
