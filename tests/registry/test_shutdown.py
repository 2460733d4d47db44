import json
import signal
import socket
import time
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
import urllib3

from support.pipeline import Pipeline, wait_until
from support.registry import SUPER_KEY, InProcess, document, path_of


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20)


def is_refusing(url):
    try:
        connect(url).close()
    except ConnectionError:
        return True
    return False


def half_sent(url, schema):
    """A publish that the server has started on. Returns its connection and its body."""
    body, connection = json.dumps(schema).encode(), connect(url)
    head = f"POST /api/schemas HTTP/1.1\r\nHost: x\r\napikey: {SUPER_KEY}\r\nExpect: 100-continue"
    connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode())
    assert b"100 Continue" in connection.recv(100)
    return connection, body


def status_on(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status


@pytest.mark.parametrize(("number", "unhealthy"), [(signal.SIGTERM, True), (signal.SIGINT, False)])
def test_a_looping_client_sees_only_successes_until_the_period_ends(tmp_path, number, unhealthy):
    with InProcess(tmp_path, f"preTerminationUnhealthy = {json.dumps(unhealthy)}") as api:
        api.publish(document())
        statuses, health = [], []

        def loop():
            while True:
                api.http.clear()  # A new connection each time proves that it still accepts them.
                statuses.append(api.get(path_of())[0])
                health.append(api.send("GET", "/meta/health").status)

        signalled = time.monotonic()
        api.process.send_signal(number)
        with pytest.raises(urllib3.exceptions.HTTPError):
            loop()
        assert time.monotonic() - signalled >= 1
        assert set(statuses) == {200}
        assert health[-1] == (503 if unhealthy else 200)
        assert api.process.wait(20) == 0
    assert not (tmp_path / "data/registry/registry.sqlite-wal").exists(), "left open"


def test_open_requests_finish_or_get_503_at_the_deadline(tmp_path):
    with InProcess(tmp_path, 'preTerminationPeriod = 0\nterminationDeadline = "2 s"') as api:
        (slow, body), (stuck, _) = (half_sent(api.url, document(name=name)) for name in "ab")
        api.process.terminate()
        wait_until(lambda: is_refusing(api.url))
        slow.sendall(body)
        assert (status_on(slow), status_on(stuck)) == (201, 503)
        assert api.process.wait(20) == 0


def test_a_second_signal_cuts_the_period_short(tmp_path):
    hocon = 'preTerminationPeriod = "5 minutes"\npreTerminationUnhealthy = true'
    with InProcess(tmp_path, hocon) as api:
        api.process.terminate()
        wait_until(lambda: api.send("GET", "/meta/health").status == 503)
        api.process.terminate()
        assert api.process.wait(20) == -signal.SIGTERM


def test_the_collector_stops_the_same_way(tmp_path):
    (config := tmp_path / "piste.hocon").write_text(
        'collector { preTerminationPeriod = "5 minutes", preTerminationUnhealthy = true }'
    )
    with Pipeline(tmp_path / "data", "--config", config) as pipeline:
        pipeline.process.terminate()
        wait_until(lambda: pipeline.request("GET", "/health").status == 503)
        pipeline.http.clear()
        assert pipeline.request("GET", "/i?e=pv").status == 200
