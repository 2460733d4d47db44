"""Where a server listens, and the signals that stop it."""

import errno
import signal
import socket
import ssl
from threading import Event, Thread
from typing import NamedTuple

from piste.errors import PisteError

BACKLOG = 2048

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class SecureListener(NamedTuple):
    socket: socket.socket
    context: ssl.SSLContext


def listen(host: str, port: int, option: str) -> socket.socket:
    """Open a listening socket. `option` is how the user would choose another port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0].lower()
        cure = {
            errno.EADDRINUSE: f"Free it, or choose another {option}.",
            errno.EACCES: f"Set {option} above 1023.",
        }.get(error.errno or 0, "Give one of this machine's addresses alone, such as 127.0.0.1.")
        raise PisteError(f"Cannot listen on {host}:{port}: {reason}. {cure}") from error


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def stop_on_signal() -> Event:
    """An event that SIGINT or SIGTERM sets. A second signal ends the process at once."""
    stop = Event()

    def on_signal(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        Thread(target=stop.set).start()  # Setting it here could deadlock on the event's lock.

    for number in _STOP_SIGNALS:
        signal.signal(number, on_signal)
    return stop
