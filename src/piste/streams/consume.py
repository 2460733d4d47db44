"""The loop of a stage that reads streams: handle, then commit, and wait out outages."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from threading import Event
from typing import NamedTuple, TypeVar

from piste.errors import TransientError
from piste.streams.metered import OUTAGES
from piste.streams.protocol import Batch, Stream

log = logging.getLogger(__name__)

T = TypeVar("T")

_LONGEST_BACKOFF_SECONDS = 5.0
_REMIND_SECONDS = 60.0


class Halt(Event):
    """A stop that does not wait for the streams to drain: others may be filling them."""


class HaltedError(Exception):
    pass


class Subscription(NamedTuple):
    stream: Stream
    handle: Callable[[Batch], object]
    """Returns once the batch's output is durable. Must be safe to repeat."""
    max_bytes: int


def consume(group: str, subscriptions: Sequence[Subscription], stop: Event, pace: float) -> None:
    """Run until `stop` is set and the streams are drained, or until they have all ended.

    Unless there is a backlog, a round starts every `pace` seconds, so that records gather into
    batches rather than costing a commit each.
    """
    while True:
        started, stopping = time.monotonic(), stop.is_set()
        read = backlog = False
        ended = True
        for stream, handle, max_bytes in subscriptions:
            try:
                batch = retrying(partial(stream.read, group, 0, max_bytes), stop)
            except HaltedError:
                return
            ended &= batch.last
            if batch.records:
                retrying(partial(handle, batch))
                read = True
                backlog |= batch.behind or sum(map(len, batch.records)) > max_bytes // 2
                # Commit last: a crash here repeats the batch instead of losing it.
                retrying(partial(stream.commit, batch))
        if ended or (stopping and not read):
            return
        if not backlog:
            stop.wait(started + pace - time.monotonic())


def retrying(action: Callable[[], T], stop: Event | None = None) -> T:
    """Repeat `action` until the outage ends, logging its cause, which can change, and its end.

    Give `stop` where no batch is open. If it is a `Halt` and is set, this raises `HaltedError`.
    """
    delay = next_warning = 0.0
    with ExitStack() as outage:
        while True:
            if isinstance(stop, Halt) and stop.is_set():
                raise HaltedError
            try:
                result = action()
            except TransientError as error:
                if time.monotonic() >= next_warning:
                    log.warning("%s Retrying.", error)
                    next_warning = time.monotonic() + _REMIND_SECONDS
                if not delay:
                    outage.enter_context(OUTAGES.track_inprogress())
                delay = min(2 * delay or 0.1, _LONGEST_BACKOFF_SECONDS)
                time.sleep(delay)
            else:
                if delay:
                    log.info("Recovered.")
                return result
