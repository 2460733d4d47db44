"""The delivery promise: every acknowledged event is in the lake, exactly once."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from random import Random
from threading import Event

import psutil
import urllib3

from piste.demo.schemas import write_registry
from piste.demo.traffic import PATH, Traffic
from piste.model import clock
from support.pipeline import Pipeline, wait_until

KILLS = 12


def track(url, seed, ledger, stop, abandon):
    """Send like a tracker: each request until it is acknowledged, with a new `stm` each time."""
    http, random = urllib3.PoolManager(retries=False, timeout=10), Random(seed)
    for post in Traffic(seed).posts():
        # Now and then the answer is taken for lost, so that there are surely repeats to drop.
        answers_needed = 2 if random.random() < 0.1 else 1
        while answers_needed:
            assert not abandon.is_set()
            attempt = replace(
                post, events=[event | {"stm": str(clock.now())} for event in post.events]
            )
            with suppress(urllib3.exceptions.HTTPError):
                answers_needed -= (
                    http.request("POST", url, body=attempt.body, headers=post.headers).status == 200
                )
            time.sleep(0.01)
        ledger += [event["eid"] for event in post.events]
        if stop.is_set():
            return


def test_no_acknowledged_event_is_lost_or_doubled_by_kills_under_load(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = (tmp_path / "data", "--port", port, "--schemas", write_registry(tmp_path))
    random, ledger, stop, abandon = Random(1), [], Event(), Event()

    with ThreadPoolExecutor() as pool, ExitStack() as finally_:
        finally_.callback(abandon.set)  # Or a failed test would wait for its clients for ever.
        url = f"http://127.0.0.1:{port}{PATH}"
        clients = [pool.submit(track, url, seed, ledger, stop, abandon) for seed in range(4)]
        for _ in range(KILLS):
            with Pipeline(*options) as pipeline:
                acknowledged = len(ledger)
                wait_until(lambda before=acknowledged: len(ledger) > before)
                time.sleep(random.uniform(0, 1.5))
                random.choice(pipeline.stages()).kill()
                time.sleep(random.uniform(0, 0.5))
                processes = pipeline.descendants()
            psutil.wait_procs(processes, timeout=2)
        with Pipeline(*options) as pipeline:
            stop.set()
            for client in clients:
                client.result()
            assert pipeline.stop() == 0

    landed = pipeline.sql(
        "SELECT event_id FROM events"
        " UNION ALL SELECT event_id FROM failures WHERE resolved_at IS NULL"
    )
    assert sorted(event_id for (event_id,) in landed) == sorted(ledger)
    assert len(ledger) > 1000
    assert pipeline.sql("SELECT DISTINCT path FROM failures") == [("$.pastOrders",)]
    assert set(re.findall(r"exit code was (.*)\.", pipeline.log.read_text())) <= {"-9"}
