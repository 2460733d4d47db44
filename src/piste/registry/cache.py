"""Recent answers to requests for one schema, so that most never leave the event loop.

Every entry belongs to one generation of the database, and is served only while that generation
has been seen within `TRUST_SECONDS`. So a write by another process, such as a revocation, takes
effect within that time, and a write by this one at once.
"""

from time import monotonic

TRUST_SECONDS = 1.0

_MAX_BYTES = 64 << 20
_ENTRY_OVERHEAD_BYTES = 300

Question = tuple[str, str | None]
"""The request's target and its key."""


class Answers:
    def __init__(self) -> None:
        self._bodies: dict[Question, bytes] = {}
        self._size = 0
        self._generation = -1
        self._trusted_until = 0.0
        self._written_at = 0.0

    def get(self, question: Question) -> bytes | None:
        return self._bodies.get(question) if monotonic() < self._trusted_until else None

    def keep(self, question: Question, body: bytes, generation: int, asked_at: float) -> None:
        """`asked_at` is from before `generation` was read, and `body` from after."""
        if asked_at <= self._written_at:
            return
        if generation != self._generation or self._size > _MAX_BYTES:
            self._clear()
        self._generation, self._trusted_until = generation, asked_at + TRUST_SECONDS
        if question not in self._bodies:
            self._bodies[question] = body
            self._size += len(body) + len(question[0]) + _ENTRY_OVERHEAD_BYTES

    def forget(self) -> None:
        """Call after a write. Answers that were being read meanwhile are dropped too."""
        self._clear()
        self._written_at = monotonic()

    def _clear(self) -> None:
        self._bodies.clear()
        self._size = 0
