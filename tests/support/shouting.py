"""Work for test workers, in a module that their processes can import."""

import os
import signal

from piste import workers
from piste.errors import PisteError


def shout(records, ending):
    if b"poison" in records:
        os.kill(os.getpid(), signal.SIGKILL)
    return None if b"declined" in records else b"".join(records).upper() + ending


def set_up(idle_seconds=60):
    workers.IDLE_SECONDS = idle_seconds
    return shout


def refuse():
    raise PisteError("Not today.")
