"""The collector's pages, ports, limits, metrics and shutdown."""

import itertools
import json
import re
import socket
import subprocess
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from subprocess import PIPE

import pytest
import urllib3

from piste.errors import PisteError
from piste.model import payload as thrift
from piste.runtime.options import UpSettings
from piste.serving.sockets import listen
from support.collector import ID, read_response, running, self_signed
from support.docs import blocks
from support.pipeline import PISTE, Pipeline, wait_until

URL = r"https://[\d.:]+"


def test_the_optional_pages():
    root = {"enabled": True, "headers": {"location": "https://shop.example"}, "body": "Café"}
    policy = {"enabled": True, "domains": ["*.a.example", 'b"'], "secure": False}
    with running(rootResponse=root, crossDomain=policy, hsts={"enable": True}) as collector:
        home, xml = collector.send("GET /"), collector.send("GET /crossdomain.xml")

    assert (home.status, home.content.decode()) == (302, "Café")
    assert home.headers["Location"] == "https://shop.example"
    assert home.headers["Strict-Transport-Security"] == "max-age=31536000; includeSubDomains"
    assert xml.headers["Content-Type"] == "text/xml"
    assert xml.content.decode().splitlines()[1:] == [
        "<cross-domain-policy>",
        '  <allow-access-from domain="*.a.example" secure="false" />',
        '  <allow-access-from domain="b&quot;" secure="false" />',
        "</cross-domain-policy>",
    ]


def test_the_headers_of_a_pixel():
    cookie = {"domain": "a.example", "secure": False, "sameSite": None, "clientCookieName": "js"}
    with running(cookie=cookie, p3p={"policyRef": "/p", "CP": "NOI"}) as collector:
        headers = collector.send(f"GET /i?nuid={ID}").headers

    assert [re.sub("Expires=.*GMT; ", "", line) for line in headers.get_all("Set-Cookie")] == [
        f"sp={ID}; Domain=a.example; Path=/; HttpOnly",
        f"js={ID}; Domain=a.example; Path=/",
    ]
    assert headers["P3P"] == 'policyref="/p", CP="NOI"'
    assert headers["Cache-Control"] == "no-cache, no-store, must-revalidate"


def test_a_cookie_that_is_off_is_neither_set_nor_read():
    with running(cookie={"enabled": False}) as collector:
        assert "Set-Cookie" not in collector.send("GET /i", f"Cookie: sp={ID}").headers

    assert collector.payloads[0].network_user_id != ID


def test_a_connection_is_reused_until_the_client_ends_it():
    with running() as collector, collector.connect() as connection:
        for method in ("HEAD", "GET"):
            connection.sendall(f"{method} /i HTTP/1.1\r\nHost: h\r\n\r\n".encode())
            assert len(read_response(connection, method).content) == 43 * (method == "GET")
        connection.sendall(b"GET /i HTTP/1.0\r\n\r\n")
        assert read_response(connection).headers["Connection"] == "close"
        assert connection.recv(1) == b""


def test_plain_requests_are_sent_to_https_with_their_body(tmp_path):
    ssl = self_signed(tmp_path, "secret") | {"redirect": True, "keyPassword": "secret"}
    http = urllib3.PoolManager(ca_certs=ssl["certificate"])
    with running(ssl=ssl) as collector, http:
        moved = collector.send("GET /i?e=pv")
        assert moved.status == 301
        assert moved.headers["Location"] == f"https://collector:{collector.secure_port}/i?e=pv"
        assert collector.send("GET /health").status == collector.send("OPTIONS /a/b").status == 200
        assert collector.payloads == []

        assert http.request("POST", f"http://127.0.0.1:{collector.port}/a/b", body=b"1").data
        assert collector.send("GET /i", "X-Forwarded-Proto: https").status == 200

    assert [payload.body for payload in collector.payloads] == [b"1", None]
    assert f"Host: 127.0.0.1:{collector.secure_port}" in collector.payloads[0].headers


def test_piste_up_serves_https(tmp_path):
    ssl = self_signed(tmp_path)
    settings = {"ssl": ssl, "networking": {"maxConnections": 5}, "preTerminationPeriod": 0}
    settings["prometheusMetrics"] = {"enabled": False}
    (tmp_path / "piste.hocon").write_text(json.dumps({"collector": settings}))
    http = urllib3.PoolManager(ca_certs=ssl["certificate"])
    with Pipeline(tmp_path / "data", "--config", tmp_path / "piste.hocon") as pipeline, http:
        (url,) = re.findall(URL, pipeline.log.read_text())
        assert http.request("GET", f"{url}/i?e=pv&aid=secure").status == 200
        assert pipeline.stop() == 0
        assert pipeline.sql("SELECT app_id FROM events") == [("secure",)]

    assert pipeline.log.read_text().count("no effect: networking.maxConnections") == 1


def test_piste_collect_serves_https_with_a_locked_key(tmp_path):
    ssl = self_signed(tmp_path, "hush-hush") | {"keyPassword": "hush-hush"}
    settings = {"ssl": ssl, "port": 0, "preTerminationPeriod": 0, "sink": "stdout"}
    (tmp_path / "c.conf").write_text(json.dumps({"collector": settings}))
    command = [*PISTE, "collect", "--config", "c.conf"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(URL, line)))
            with urllib3.PoolManager(ca_certs=ssl["certificate"]) as http:
                assert http.request("GET", f"{url}/i?e=pv").status == 200
            payload = thrift.decode(b64decode(process.stdout.readline()))
        finally:
            process.kill()

    assert (payload.querystring, payload.collector.rpartition("-")[2]) == ("e=pv", "stdout")


def test_idle_clients_shut_out_others_only_at_the_hard_limit_on_open_files(tmp_path):
    (tmp_path / "c.conf").write_text("collector { port = 0, sink = stdout }")
    command = ["prlimit", "--nofile=64:200", *PISTE, "collect", "--config", "c.conf"]

    def connect():
        return clients.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))

    def is_stored(client):
        try:
            client.sendall(b"GET /i HTTP/1.1\r\nHost: h\r\n\r\n")
            return read_response(client).status == 200
        except ConnectionError:
            return False

    with (
        subprocess.Popen(command, cwd=tmp_path, stdout=PIPE, stderr=PIPE, text=True) as process,
        ExitStack() as clients,
    ):
        clients.callback(process.kill)
        port = int(next(line for line in process.stderr if "Listening" in line).split(":")[-1])
        idle = [connect() for _ in range(150)]
        assert is_stored(idle[-1])
        idle += [connect() for _ in range(100)]
        assert not is_stored(idle[-1])
        assert is_stored(idle[0])
        for client in idle:
            client.close()
        wait_until(lambda: is_stored(connect()))


@pytest.mark.parametrize("change", [{}, {"keyPassword": "mistaken"}, {"certificate": "missing"}])
def test_an_unusable_certificate_stops_start_up(tmp_path, change):
    ssl = self_signed(tmp_path, "secret") | change
    with pytest.raises(PisteError, match="Cannot serve HTTPS with") as raised, running(ssl=ssl):
        pass

    assert "mistaken" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"enableDefaultRedirect": True}, "redirectDomains"),
        ({"paths": {"/a/b": "/r/tp2"}}, "redirectDomains"),
        ({"paths": {"/a": "/b/c"}}, "paths"),
        ({"ssl": {"enable": True}}, "ssl: set certificate"),
        ({"cookie": {"fallbackDomain": "a b"}}, "cookie.fallbackDomain"),
        ({"cookie": {"enabled": False}, "cookieBounce": {"enabled": True}}, "cookie.enabled"),
        ({"doNotTrackCookie": {"enabled": True, "name": "a", "value": "("}}, "doNotTrackCookie"),
        ({"rootResponse": {"headers": {"A": "b\r\nC: d"}}}, "rootResponse.headers.A"),
        ({"compression": {"enabled": True}}, "compression.enabled"),
        ({"experimental": {"enableAmplitudeApi": True}}, "experimental.enableAmplitudeApi"),
    ],
)
def test_a_setting_that_cannot_be_honoured_stops_start_up_by_name(settings, named):
    with pytest.raises(PisteError, match=named), running(**settings):
        pass


@pytest.mark.parametrize("host", ["127.0.0.1:8080", "http://127.0.0.1", "[::1]"])
def test_a_mistaken_host_is_not_blamed_on_the_port(host):
    with pytest.raises(PisteError, match="Give one of this machine's addresses alone"):
        listen(host, 0, "--port")


def test_the_limits_are_settings():
    limits = {"maxRequestLineLength": 99, "maxHeadersLength": 99, "responseHeaderTimeout": 50}
    with running(networking=limits) as collector:
        assert collector.send("GET /i?" + "x" * 100).status == 400
        assert collector.send("GET /i", "A: " + "x" * 100).status == 400
        collector.raw.open.clear()
        assert collector.send("GET /i").status == 503


def test_a_head_that_never_ends_loses_its_connection():
    with running(networking={"idleTimeout": 200}) as collector, collector.connect() as connection:
        connection.sendall(b"GET /i?a b HTTP/1.1\r\nHost: h")
        assert connection.recv(1) == b""


@pytest.mark.parametrize("keyed", [True, False])
def test_the_address_can_be_the_partition_key(keyed):
    with running(useIpAddressAsPartitionKey=keyed, maxBytes=1000) as collector:
        collector.send("GET /i", "SP-Anonymous: *")
        collector.send("GET /i", "X-Forwarded-For: 192.0.2.1")
        collector.send("POST /a/b", content=json.dumps(["x" * 400] * 2).encode())

    expected = [None, "192.0.2.1", "127.0.0.1", "127.0.0.1"]
    assert collector.raw.keys == (expected if keyed else [None] * 4)


def test_statsd_gets_the_counts_by_status():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        statsd = {"enabled": True, "port": server.getsockname()[1], "tags": {"env": "test"}}
        with running(monitoring={"metrics": {"statsd": statsd | {"period": "1 hour"}}}) as c:
            for path in ("/i", "/i", "/nothing"):
                c.send(f"GET {path}")

        assert server.recv(1000).decode().split() == [
            "snowplow.collector.requests:2|c|#status:200,env:test",
            "snowplow.collector.requests:1|c|#status:404,env:test",
        ]


def refuses_connections(collector):
    try:
        collector.connect().close()
    except ConnectionError:
        return True
    return False


def test_a_stopping_collector_turns_unhealthy_and_still_records():
    with running(preTerminationPeriod="3 s", preTerminationUnhealthy=True) as collector:
        collector.stop.set()
        wait_until(lambda: collector.send("GET /health").status == 503)

        assert collector.send("GET /i").status == 200


@pytest.mark.parametrize(("deadline", "status"), [("1 minute", 200), ("0 s", 503)])
def test_an_open_request_is_answered_at_shutdown(deadline, status):
    with running(terminationDeadline=deadline) as collector, ThreadPoolExecutor() as pool:
        collector.raw.open.clear()
        answer = pool.submit(collector.send, "GET /i")
        assert collector.raw.writing.wait(30)
        collector.stop.set()
        wait_until(lambda: refuses_connections(collector))
        if status == 200:
            collector.raw.open.set()

        assert (answer.result().status, answer.result().headers["Connection"]) == (status, "close")


@pytest.mark.parametrize("example", blocks("docs/collector.md", "hocon"), ids=itertools.count())
def test_the_settings_in_the_docs_are_valid(tmp_path, example):
    (tmp_path / "piste.hocon").write_text(example)

    assert UpSettings.read(tmp_path / "piste.hocon").collector != UpSettings().collector
