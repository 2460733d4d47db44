"""Keeps a record that kills or stalls the process from doing so for ever.

No code can catch a crash in a library or the kernel's kill, so what is under way is noted in empty
files, which outlive the process. They need no fsync: a power cut is no record's fault.

After two deaths with no batch finished, records are enriched one at a time. A record that is then
under way at two more deaths becomes a bad row, which keeps it whole.
"""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from piste.enrich.failure import record_row
from piste.enrich.pipeline import Outcome
from piste.enrich.request import record_without_credentials
from piste.model.bad_row import FailureType, masking_stage
from piste.workers import STALL_SECONDS, die_after

log = logging.getLogger(__name__)

REASON = "enrich crashed, ran out of memory or stalled each time that it tried this request"

_DEATHS = 2
_OUTCOMES_PER_TIMER = 64


class Quarantine:
    def __init__(
        self,
        enrich: Callable[[Sequence[bytes]], Iterable[Outcome]],
        folder: Path,
        masks: Collection[str] = (),
        stall_seconds: float = STALL_SECONDS,
        *,
        keeps_credentials: bool = False,
    ) -> None:
        self._keeps_credentials = keeps_credentials
        self._enrich, self._folder, self._stall_seconds = enrich, folder, stall_seconds
        self._stage = masking_stage(masks)
        # Named at random, because processes may share the folder.
        self._busy = folder / f"batch-{os.urandom(8).hex()}"
        self._deaths = [*folder.glob("batch-*")]

    def enrich(self, records: Sequence[bytes]) -> Iterator[Outcome]:
        _note(self._busy)
        if len(self._deaths) < _DEATHS:
            yield from self._within_time(records)
        else:
            yield from self._one_at_a_time(records)
        _forget([self._busy, *self._deaths])
        self._deaths = []

    def _one_at_a_time(self, records: Sequence[bytes]) -> Iterator[Outcome]:
        for record in records:
            digest = sha256(record).hexdigest()
            tries = [self._folder / f"record-{digest}-{number}" for number in range(_DEATHS)]
            if untried := [file for file in tries if not file.exists()]:
                _note(untried[0])
                yield from self._within_time([record])
                _forget(tries)
            else:
                log.warning("A request is now a generic_error failure: %s.", REASON)
                kept = record if self._keeps_credentials else record_without_credentials(record)
                failure = {"errors": [REASON]}
                yield False, record_row(FailureType.GENERIC, failure, kept, self._stage)
                self._deaths += tries  # Kept until the batch is over, as it may hold another.

    def _within_time(self, records: Sequence[bytes]) -> Iterator[Outcome]:
        try:
            die_after(self._stall_seconds)
            for count, outcome in enumerate(self._enrich(records)):
                if count % _OUTCOMES_PER_TIMER == 0:
                    die_after(self._stall_seconds)
                yield outcome
        finally:
            die_after(0)


def _note(file: Path) -> None:
    with suppress(OSError):  # A missing, full or read-only data folder must not stop events.
        file.parent.mkdir(exist_ok=True)
        file.touch()


def _forget(files: Iterable[Path]) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()
