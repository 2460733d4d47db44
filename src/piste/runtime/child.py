"""One stage's process, seen from both ends of the pipe that joins it to the supervisor.

The child sends `READY`, or the reason why it cannot start. The supervisor sends `DRAIN`. When the
pipe closes, the supervisor has died, and the child exits at once: every stage is safe to kill.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Event, Thread

from piste.errors import PisteError
from piste.runtime.logs import log_as
from piste.runtime.stages import Run

READY = "ready"
DRAIN = "drain"

_STOPPED_BY_SIGNAL = 75
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0
_HEALTHY_AFTER_SECONDS = 10.0

log = logging.getLogger(__name__)


def relax_garbage_collection() -> None:
    """Batches hold many containers and no cycles, so frequent collections would find nothing."""
    gc.freeze()
    gc.set_threshold(50_000)


class Child:
    def __init__(self, name: str, set_up: Callable[[], Run]) -> None:
        self.name = name
        self.ready = False
        self.complaint: str | None = None
        """Why the latest start failed, if the stage said."""
        self._set_up = set_up
        self._draining = False
        self._pause = _FIRST_PAUSE_SECONDS
        self._restart_at: float | None = None
        self._start()

    @property
    def dead(self) -> bool:
        return self._process.exitcode is not None

    @property
    def drained(self) -> bool:
        return self._draining and self._process.exitcode == 0

    def listen(self) -> None:
        with suppress(EOFError, OSError):
            while self._pipe.poll():
                message = self._pipe.recv()
                self.ready, self.complaint = message == READY, None if message == READY else message

    def keep_alive(self) -> None:
        """Restart the stage if it has died, after a pause that grows while it keeps dying."""
        if not self.dead or self.drained:
            return
        now = time.monotonic()
        if self._restart_at is None:
            self.listen()
            if self._process.exitcode != _STOPPED_BY_SIGNAL:
                reason = self.complaint or f"Its exit code was {self._process.exitcode}."
                log.warning("Restarting the %s stage. %s", self.name, reason)
            healthy = now - self._started_at > _HEALTHY_AFTER_SECONDS
            self._pause = _FIRST_PAUSE_SECONDS if healthy else 2 * self._pause
            self._pause = min(self._pause, _LONGEST_PAUSE_SECONDS)
            self._restart_at = now + self._pause
        elif now >= self._restart_at:
            self._pipe.close()
            self._process.close()
            self._start()

    def drain(self) -> None:
        """Ask the stage to finish its input and exit, now and after any restart."""
        self._draining = True
        with suppress(OSError):
            self._pipe.send(DRAIN)

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(self.name, self._set_up, theirs))
        self._process.start()
        theirs.close()
        self.ready, self.complaint = False, None
        self._started_at, self._restart_at = time.monotonic(), None
        if self._draining:
            self.drain()


def _main(name: str, set_up: Callable[[], Run], pipe: Connection) -> None:
    stop, asked_to_drain = Event(), Event()
    # Ctrl-C reaches the whole process group, but the stages must stop in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: Thread(target=stop.set).start())
    log_as(name)

    def obey() -> None:
        with suppress(EOFError, OSError):
            while pipe.recv() == DRAIN:
                # A stage that a signal stopped first may have missed the last of its input.
                if not stop.is_set():
                    asked_to_drain.set()
                stop.set()
        os._exit(1)

    Thread(target=obey, daemon=True).start()
    try:
        try:
            run = set_up()
        except PisteError as error:
            pipe.send(str(error))
            sys.exit(1)
        relax_garbage_collection()
        pipe.send(READY)
        run(stop)
    except Exception:  # Or multiprocessing would print it, past the log's format.
        log.exception("Stopped by an error.")
        sys.exit(1)
    sys.exit(0 if asked_to_drain.is_set() else _STOPPED_BY_SIGNAL)
