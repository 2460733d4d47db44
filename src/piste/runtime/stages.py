"""What each process of `piste up` runs.

A stage sets itself up, which may fail on the user's files, and returns the function that runs it.
Each imports its own libraries, so that no process pays for another's.
"""

import socket
from collections.abc import Callable
from functools import partial
from threading import Event

from piste.runtime.options import STREAMS, Options

Run = Callable[[Event], None]


def collector(options: Options, listener: socket.socket) -> Run:
    import uvloop

    from piste.collector.service import run

    raw, bad = map(options.open_stream, ("raw", "bad"))
    return lambda stop: uvloop.run(run(options.settings.collector, listener, raw, bad, stop))


def enrich(options: Options) -> Run:
    from piste.enrich.configure import DEFAULTS, load_enrichments
    from piste.enrich.pipeline import Enricher
    from piste.enrich.stage import run

    enricher = Enricher(options.resolver(), load_enrichments(options.enrichments, DEFAULTS))
    raw, enriched, bad = map(options.open_stream, STREAMS)
    return partial(run, enricher, raw, enriched, bad)


def loader(options: Options) -> Run:
    from piste.lake.loader import Loader, run

    window = options.settings.loader.duplicate_window
    tables = Loader(options.data / "lake", options.data / "indexes", options.resolver(), window)
    enriched, bad = map(options.open_stream, ("enriched", "bad"))
    return partial(run, tables, enriched, bad)


def admin(options: Options, listener: socket.socket) -> Run:
    import uvloop

    from piste.registry.permissions import configured_super_key, make_super_key, read_super_key
    from piste.registry.service import Registry
    from piste.runtime.admin import Admin

    settings, data = options.settings.registry, options.data
    super_key = configured_super_key(settings) or read_super_key(data) or make_super_key(data)
    registry = Registry(settings, data, super_key)
    routes = Admin({name: options.open_stream(name) for name in STREAMS}, registry.handle)
    return lambda stop: uvloop.run(registry.serve(listener, stop, routes.handle))
