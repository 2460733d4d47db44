"""The collector, on a socket that is already listening."""

import logging
import socket
from contextlib import suppress

from piste.errors import TransientError
from piste.runtime.options import Options
from piste.runtime.stages import Run
from piste.serving.sockets import url_of

log = logging.getLogger(__name__)


def set_up(options: Options, listener: socket.socket, broker: str = "embedded") -> Run:
    """`broker` ends each event's `v_collector`."""
    import uvloop

    from piste.collector import https
    from piste.collector.server_settings import ignored_keys
    from piste.collector.service import run

    settings = options.settings.collector
    if ignored := ", ".join(ignored_keys(settings)):
        log.info("These collector settings have no effect: %s.", ignored)
    secure = None
    if settings.ssl.enable:
        secure = https.listen(settings.ssl, listener)
        log.info("Also listening at %s", url_of(secure.socket, "https"))
    raw, bad = map(options.open_stream, ("raw", "bad"))
    # A broker may take less than the settings say. Batches are split for the lower limit.
    with suppress(TransientError):
        limit = min(filter(None, (settings.max_bytes, raw.largest_record())))
        settings = settings.model_copy(update={"max_bytes": limit})
    return lambda stop: uvloop.run(run(settings, listener, raw, bad, stop, secure, broker))
