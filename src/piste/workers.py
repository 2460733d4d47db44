"""Extra processes that share a stage's large batches, and exit when there have been none.

They are only ever a help. They read and write no stream or table, and the stage itself does the
share of one that is starting, declines or dies.

Each has a pipe of its own. In a pool's shared queue, a killed worker can leave the rest waiting.
"""

import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any, Generic, TypeVar

from piste.errors import PisteError

log = logging.getLogger(__name__)

R = TypeVar("R")

Records = Sequence[bytes]
Work = Callable[[Records, Any], R | None]
"""Does a share, given what all shares have in common. With None it declines."""
SetUp = Callable[[], Work[R]]
"""Runs in each worker, so it must pickle."""

IDLE_SECONDS = 60.0
STALL_SECONDS = 30.0
"""Of CPU, so that waiting for a service does not count."""
_PAUSE_AFTER_DEATH_SECONDS = 300.0


def usual_count() -> int:
    """Two stages share the cores. Past four each, collecting and commits should set the pace."""
    import loky  # It knows a container's quota, as `os.cpu_count` does not.

    return max(1, min(4, int(loky.cpu_count()) // 2))


def die_after(cpu_seconds: float) -> None:
    """The timer's signal has no handler, so it ends even a library's endless loop. 0 stops it."""
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)


class Workers(Generic[R]):
    def __init__(self, extra: int, set_up: SetUp[R]) -> None:
        self._workers = [_Worker(set_up) for _ in range(extra)]

    def share(self, records: Records, context: object = None) -> Iterator[tuple[Records, R | None]]:
        """Each share of the records in order, with its result, or None if it is the caller's."""
        ready = [worker for worker in self._workers if worker.is_ready()]
        size = -(-len(records) // (len(ready) + 1)) or 1
        shares = [records[start : start + size] for start in range(size, len(records), size)]
        busy = list(zip(ready, shares, strict=False))
        for worker, share in busy:
            worker.send((share, context))
        yield records[:size], None
        for worker, share in busy:
            yield share, worker.receive()

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()


class _Worker:
    def __init__(self, set_up: SetUp[Any]) -> None:
        self._set_up = set_up
        self._process: multiprocessing.context.SpawnProcess | None = None
        self._pipe: Connection
        self._not_before = 0.0
        self._owes_an_answer = False

    def is_ready(self) -> bool:
        """Starts the process if need be, and never waits for it."""
        if self._process and self._pipe.poll():
            self.receive()  # Its greeting, an answer that nobody waited for, or its end.
        if not self._process and time.monotonic() >= self._not_before:
            try:
                self._start()
            except OSError as error:  # A limit on processes, files or memory.
                self._do_without(f"cannot start: {error.strerror}")
        return bool(self._process) and not self._owes_an_answer

    def send(self, task: object) -> None:
        self._owes_an_answer = True
        with suppress(OSError):  # `receive` finds out.
            self._pipe.send(task)

    def receive(self) -> Any:
        self._owes_an_answer = False
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            assert self._process
            self._process.join()
            # An init system sends SIGTERM to every process, and the stage has yet to drain.
            if (code := self._process.exitcode) not in (0, -signal.SIGTERM):
                self._do_without(f"ended with code {code}")
            self.stop()
            return None

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_main, args=(self._set_up, theirs), daemon=True)
        with theirs:
            process.start()
        self._process, self._owes_an_answer = process, True

    def _do_without(self, reason: str) -> None:
        log.warning("A worker %s. The stage goes on without it.", reason)
        self._not_before = time.monotonic() + _PAUSE_AFTER_DEATH_SECONDS


def _main(set_up: SetUp[Any], pipe: Connection) -> None:
    # A daemon may not start processes, and a user's enrichment that did so would fail its events.
    multiprocessing.current_process().daemon = False
    Thread(target=_end_with_the_stage, daemon=True).start()
    code = 1
    try:
        _serve(set_up(), pipe)
        code = 0
    except PisteError as error:
        log.warning("%s", error)
    except Exception:  # Or multiprocessing would print it, past the log's format.
        log.exception("A worker was stopped by an error.")
    finally:
        # A usual exit waits for any thread of a user's enrichment, and the stage for the exit.
        os._exit(code)


def _serve(work: Work[Any], pipe: Connection) -> None:
    answer = None
    with suppress(EOFError, ConnectionError):  # The stage has gone.
        while True:
            pipe.send(answer)
            del answer
            if not pipe.poll(IDLE_SECONDS):
                return
            die_after(STALL_SECONDS)
            answer = work(*pipe.recv())


def _end_with_the_stage() -> None:
    """A share that waits on a slow service would otherwise outlast it."""
    stage = multiprocessing.parent_process()
    assert stage
    stage.join()
    os._exit(0)
