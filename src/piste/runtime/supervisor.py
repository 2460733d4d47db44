"""Starts the stages, keeps them running, and drains them in order."""

import fcntl
import logging
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from piste.errors import PisteError
from piste.runtime import automatic, metrics, record
from piste.runtime.child import Child
from piste.runtime.logs import log_as
from piste.runtime.options import STREAMS, Options
from piste.runtime.stages import admin, collector, enrich
from piste.serving.sockets import listen, url_of

log = logging.getLogger(__name__)

DRAIN_SECONDS = 60.0

_ADMIN_HOST = "127.0.0.1"
_TICK_SECONDS = 0.05


def run(
    options: Options,
    host: str,
    port: int,
    admin_port: int,
    on_ready: Callable[[str, str], None],
    config_file: Path | None = None,
    console: admin.Console | None = None,
) -> None:
    """Run until SIGINT or SIGTERM. `on_ready` gets the collector's and the admin port's URL.

    `config_file` is where the settings were read, and where a replay will find their secrets.
    """
    log_as("piste")
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))

    with ExitStack() as stack:
        options.make_data_folder()
        stack.enter_context(_only_instance(options))
        # Held here, so that connections wait rather than fail while a server restarts.
        public = stack.enter_context(listen(host, port, "--port"))
        private = stack.enter_context(listen(_ADMIN_HOST, admin_port, "--admin-port"))
        for name in STREAMS:
            options.open_stream(name).close()

        enrichments = record.digest(options.enrichments)
        children = []
        for name, set_up in (
            ("collector", partial(collector.set_up, options, public)),
            ("enrich", partial(enrich.set_up, options)),
            ("loader", partial(automatic.loader_with_replay, options, enrichments)),
            ("admin", partial(admin.set_up, options, private, console, url_of(public))),
        ):
            child = Child(name, partial(metrics.published, name, options.data, set_up))
            children.append(child)
            stack.callback(child.kill)

        while not all(map(_has_started, children)):
            if signals:
                return
            time.sleep(_TICK_SECONDS)
        record.write(options, enrichments, config_file)
        on_ready(url_of(public), url_of(private))
        while not signals:
            for child in children:
                child.keep_alive()
            time.sleep(2 * _TICK_SECONDS)

        log.info("Loading what has been accepted. Interrupt again to leave it for the next start.")
        deadline = time.monotonic() + options.settings.stopping_seconds + DRAIN_SECONDS
        if _drain(children, lambda: len(signals) > 1 or time.monotonic() > deadline):
            log.info("Stopped. Every accepted event is in the lake.")
        else:
            log.warning("Stopped early. Accepted events are safe, and load at the next start.")


def _has_started(child: Child) -> bool:
    dead = child.dead  # Read first: its last words may come just before it dies.
    child.listen()
    if child.complaint or (dead and not child.ready):
        raise PisteError(child.complaint or f"The {child.name} stage died while starting.")
    return child.ready


def _drain(children: Sequence[Child], give_up: Callable[[], bool]) -> bool:
    for position, child in enumerate(children):
        child.drain()
        while not child.drained:
            if give_up():
                return False
            for remaining in children[position:]:
                remaining.keep_alive()
            time.sleep(_TICK_SECONDS)
    return True


@contextmanager
def _only_instance(options: Options) -> Iterator[None]:
    with options.using_data_folder():
        lock = (options.data / "up.lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PisteError(
                f"Another Piste is running on {options.data}. Stop it, or choose another --data."
            ) from None
        yield
