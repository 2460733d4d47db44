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
        self._seen_at = 0.0

    def get(self, question: Question, written_at: float) -> bytes | None:
        """`written_at` is when this process last wrote to the database."""
        trusted = written_at < self._seen_at and monotonic() < self._seen_at + TRUST_SECONDS
        return self._bodies.get(question) if trusted else None

    def __contains__(self, question: Question) -> bool:
        """Whether it has an answer, trusted or not."""
        return question in self._bodies

    def confirm(self, generation: int, asked_at: float) -> None:
        """`asked_at` is from before `generation` was read."""
        if generation != self._generation or self._size > _MAX_BYTES:
            self._bodies.clear()
            self._size = 0
        self._generation, self._seen_at = generation, asked_at

    def keep(self, question: Question, body: bytes, generation: int, asked_at: float) -> None:
        """`body` is from after `generation` was read."""
        self.confirm(generation, asked_at)
        if question not in self._bodies:
            self._bodies[question] = body
            self._size += len(body) + len(question[0]) + _ENTRY_OVERHEAD_BYTES
