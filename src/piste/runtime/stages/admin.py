"""The admin port."""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from piste import disk
from piste.registry.settings import RegistrySettings
from piste.runtime.options import Options
from piste.runtime.stages import Run

if TYPE_CHECKING:
    from piste.serving.server import Handler

Console = Callable[[str, str], "Handler"]
"""Makes the console's handler, from the collector's URL and the super key. It must pickle."""


def set_up(
    options: Options, listener: socket.socket, console: Console | None, collector: str
) -> Run:
    import uvloop

    from piste.registry.service import Registry
    from piste.runtime.admin import Admin
    from piste.runtime.metrics import PipelineMetrics

    settings, data = options.settings.registry, options.data
    key = super_key(settings, data)
    registry = Registry(settings, data, key)
    routes = Admin(PipelineMetrics(options), registry.handle, console and console(collector, key))
    return lambda stop: uvloop.run(registry.serve(listener, stop, routes.handle))


def super_key(settings: RegistrySettings, data: Path) -> str:
    from piste.registry.permissions import configured_super_key, make_super_key, read_super_key

    with disk.outages(data):
        return configured_super_key(settings) or read_super_key(data) or make_super_key(data)
