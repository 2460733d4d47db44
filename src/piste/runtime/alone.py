"""Runs one stage in this process, on the streams that its config file names."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from threading import Event, Thread

from piste.errors import PisteError
from piste.runtime.child import relax_garbage_collection
from piste.runtime.layouts import Layout
from piste.runtime.options import READERS, Options
from piste.runtime.stage_metrics import StageMetrics
from piste.runtime.stages import Run, collector, enrich, loader
from piste.serving.sockets import listen, stop_on_signal, url_of
from piste.streams import Stream
from piste.streams.backends.embedded import EmbeddedEndpoint
from piste.streams.backends.stdio import StdioEndpoint
from piste.streams.consume import Halt
from piste.streams.embedded import EmbeddedStream
from piste.streams.outlet import Outlet

log = logging.getLogger(__name__)

_FINISHING_SECONDS = 25.0  # Under the 30 after which an orchestrator kills.
_PIPE_GRACE_SECONDS = 3.0

Address = tuple[str, int]


def collect(layout: Layout, options: Options, admin: Address | None = None) -> None:
    settings = layout.settings.collector
    broker = type(layout.streams["raw"]).__module__.rpartition(".")[2].replace("stdio", "stdout")
    stop = stop_on_signal()
    with listen(settings.interface, settings.port, "port") as listener:

        def set_up(options: Options) -> Run:
            run = collector.set_up(options, listener, broker)
            log.info("Listening on %s", url_of(listener))
            return run

        _run("collector", set_up, layout, options, stop, admin)


def run_enrich(layout: Layout, options: Options, admin: Address | None = None) -> None:
    if isinstance(layout.streams["raw"], StdioEndpoint):
        # Ctrl-C also reaches a collector that feeds the pipe, and its last records are to come.
        stop = _after_signal(Event(), _PIPE_GRACE_SECONDS)
    else:
        stop = _after_signal(Halt())
        with suppress(PisteError):  # For the quarantine's notes. The disk may be read-only.
            options.make_data_folder()
    _run("enrich", enrich.set_up, layout, options, stop, admin)


def load(layout: Layout, options: Options, admin: Address | None = None) -> None:
    options.make_data_folder()
    _run("loader", loader.set_up, layout, options, _after_signal(Halt()), admin)


def _run(
    stage: str,
    set_up: Callable[[Options], Run],
    layout: Layout,
    options: Options,
    stop: Event,
    admin: Address | None,
) -> None:
    if any(isinstance(endpoint, EmbeddedEndpoint) for endpoint in layout.streams.values()):
        options.make_data_folder()
    elif not (options.data / "registry").exists():
        options = replace(options, own_registry=False)  # The disk may well be read-only.
    metrics, listener = StageMetrics(stage), admin and listen(*admin, "--admin-port")
    # Closed at the end, so that a consumer's share passes to the others at once.
    with ExitStack() as streams:

        def open_stream(role: str) -> Stream:
            open_bad = None if role == "bad" else partial(open_stream, "bad")
            endpoint = layout.streams[role]
            stream = endpoint.open(role, options.data)
            if isinstance(stream, EmbeddedStream):
                stream.is_entrance = role == "raw"
                metrics.room = stream.room
            return streams.enter_context(closing(Outlet(stream, endpoint, stage, open_bad)))

        brokers = {role: partial(open_stream, role) for role in layout.streams}
        run = set_up(replace(options, brokers=brokers))
        if listener:
            inputs = [role for role in layout.streams if READERS[role] == stage]
            metrics.serve(listener, {r: layout.streams[r].open(r, options.data) for r in inputs})
        relax_garbage_collection()
        run(stop)


def _after_signal(stop: Event, delay: float = 0) -> Event:
    """Set `stop` after SIGINT or SIGTERM, and end the process if an outage then holds it up."""
    signalled = stop_on_signal()

    def watch() -> None:
        signalled.wait()
        time.sleep(delay)
        stop.set()
        time.sleep(_FINISHING_SECONDS)
        log.warning("Stopped in the middle of a batch. A broker will deliver it again.")
        os._exit(1)

    Thread(target=watch, daemon=True).start()
    return stop
