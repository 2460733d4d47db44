"""Sends the shop's traffic to a collector."""

import time
from contextlib import suppress
from threading import Thread

import urllib3

from piste.demo.traffic import PATH, Traffic

_OPENING_RUSH = 500
_PAUSE_SECONDS = 0.2


def start(collector: str) -> None:
    """Send in the background until the process ends: a rush at first, so there is data to query."""
    Thread(target=_send, args=(collector,), daemon=True).start()


def _send(collector: str) -> None:
    http = urllib3.PoolManager(retries=False, timeout=5)
    for sent, post in enumerate(Traffic(seed=1).posts()):
        with suppress(urllib3.exceptions.HTTPError):
            http.request("POST", collector + PATH, body=post.body, headers=post.headers)
        if sent >= _OPENING_RUSH:
            time.sleep(_PAUSE_SECONDS)
