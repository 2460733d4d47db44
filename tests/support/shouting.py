"""Work for test workers, in a module that their processes can import."""

import multiprocessing
import os
import signal
import time
from threading import Thread

from piste import workers
from piste.errors import PisteError


def shout(records, ending):
    if b"poison" in records:
        os.kill(os.getpid(), signal.SIGKILL)
    if b"slow" in records:
        time.sleep(100)
    if b"delegated" in records:
        child = multiprocessing.Process(target=int)
        child.start()
        child.join()
    return None if b"declined" in records else b"".join(records).upper() + ending


def set_up(idle_seconds=60):
    workers.IDLE_SECONDS = idle_seconds
    Thread(target=time.sleep, args=(100,)).start()  # As a user's enrichment may.
    return shout


def refuse():
    raise PisteError("Not today.")


def die_while_a_worker_is_busy(told):
    sharing = workers.Workers(1, set_up)
    while len(next(sharing.share([b"a", b"slow"], b""))[0]) == 2:
        time.sleep(0.05)
    told.send(multiprocessing.active_children()[0].pid)
    os.kill(os.getpid(), signal.SIGKILL)
