"""Limits, webhooks, outages and settings."""

import gzip
import json
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

from piste.errors import PisteError
from piste.iglu.sources import Registry as HttpSource
from piste.iglu.sources import UnreachableError
from piste.model.schema_key import SchemaKey
from piste.registry import webhooks
from piste.registry.cache import Answers
from piste.registry.settings import DatabaseSettings, RegistrySettings
from piste.registry.source import Published
from piste.runtime.options import UpSettings
from support.registry import SUPER_KEY, document, path_of
from support.schemas import entity, uri

SCHEMATHESIS = Path(__file__).parents[2] / ".venv/schemathesis/bin/schemathesis"
KEY = SchemaKey.parse(uri("click"))


def test_oversized_and_overnested_bodies_are_refused(memory):
    large = json.dumps(document(description="x" * 100_000)).encode()
    assert memory.post(large)[0] == 413
    url = f"{memory.url}/api/schemas"
    assert memory.http.request("POST", url, body=iter([large])).status == 413
    zipped = {"body": gzip.compress(large), "headers": {"Content-Encoding": "gzip"}}
    assert memory.http.request("POST", url, **zipped).status == 413
    for depth in (41, 40_000):
        status, answer = memory.post(b"[" * depth + b"]" * depth)
        assert status == 400
        assert "40 levels" in answer["message"]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'"\\ud800"', b"1e999", b"NaN", b"9" * 9999])
def test_unusable_json_is_a_400(memory, body):
    assert memory.post(body)[0] == 400


def test_a_body_may_start_with_a_byte_order_mark(memory):
    assert memory.post(json.dumps(document()).encode("utf-8-sig"))[0] == 201


@pytest.mark.parametrize(
    ("pattern", "text", "problem"),
    [
        ("^(a+)+$", "a" * 90_000 + "!", "does not match"),
        ("^((?=a)a+)+$", "a" * 60 + "!", "too many steps"),
        ("(?=.*x)y", "a" * 90_000, "may only be 8192 characters"),
        ("^(?!a)", "a", "does not match"),
        ("^(?!a)", "b", None),
        (r"(?i)^x[\w-.]+$", "Xa-.", None),
        (r"(?i)^x[\w-.]+$", "X,", "does not match"),
    ],
    ids=["nested", "exponential", "quadratic", "mismatch", "match", "java", "java-mismatch"],
)
def test_no_pattern_stalls_validation(memory, pattern, text, problem):
    memory.publish(document(properties={"a": {"pattern": pattern}}))
    started = time.monotonic()
    instance = entity(uri("click"), {"a": text})
    status, answer = memory.call("POST", "/validation/validate/instance", instance)
    assert time.monotonic() - started < 2
    assert status == 200
    assert problem in answer["report"][0]["message"] if problem else "report" not in answer


def test_cors_and_hsts_headers(start):
    headers = start(repoServer={"hsts": {"enable": True}}).send("OPTIONS", "/schemas").headers
    assert headers["Access-Control-Allow-Headers"] == "content-type, apikey"
    assert headers["Strict-Transport-Security"].startswith("max-age=31536000")
    assert "Access-Control-Allow-Credentials" not in headers


def test_webhooks_fire_by_vendor_and_cannot_fail_a_publish(start):
    calls = []

    class Hook(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            calls.append((self.command, self.path, body))
            if self.path != "/hangs-up":
                self.send_response(200)
                self.end_headers()

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Hook) as receiver:
        Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}"
        hooks = [
            {"uri": f"{url}/hangs-up"},
            {"uri": f"{url}/acme", "vendorPrefixes": ["com.ac"], "usePost": True},
            {"uri": f"{url}/other", "vendorPrefixes": ["org"]},
        ]
        api = start(webhooks={"schemaPublished": hooks})
        statuses = [api.post(document())[0] for _ in range(2)]
        receiver.shutdown()
    told = {"schemaKey": uri("click"), "updated": False}
    assert (statuses, calls) == ([201, 409], [("GET", "/hangs-up", told), ("POST", "/acme", told)])


def test_an_iglu_client_needs_a_key_for_a_private_schema(memory):
    memory.publish(document())
    url, (read, _) = f"{memory.url}/api", memory.keys("com.acme")
    assert HttpSource("ours", url, read).fetch(KEY) == document()
    assert HttpSource("ours", url).fetch(KEY) is None


def test_keys_survive_a_restart_but_are_not_on_disk(start, tmp_path):
    first = start()
    first.publish(document())
    keys = first.keys("com.acme")
    first.close()
    stored = b"".join(file.read_bytes() for file in (tmp_path / "data/registry").iterdir())
    assert b"com.acme" in stored
    assert not [key for key in (*keys, SUPER_KEY) if key.encode() in stored]
    assert start().get(path_of(), keys[0]) == (200, document())


def test_an_answer_read_before_a_write_is_not_served():
    answers, question = Answers(), ("/a", None)
    asked_at, written_at = time.monotonic(), time.monotonic()
    answers.keep(question, b"old", 1, asked_at)
    assert answers.get(question, written_at) is None
    answers.keep(question, b"new", 2, time.monotonic())
    assert answers.get(question, written_at) == b"new"


def test_a_webhook_that_fetches_a_patch_gets_the_patch(start, monkeypatch):
    api, seen = start(patchesAllowed=True), []
    monkeypatch.setattr(webhooks, "announce", lambda *_: seen.append(api.get(path_of())[1]))
    api.publish(document())
    api.get(path_of())
    api.post(document(title="patched"))
    assert seen == [document(), document(title="patched")]


def test_shared_caches_are_told_that_answers_depend_on_the_key(memory):
    memory.publish(document())
    for path in ("/schemas", path_of(), path_of()):
        assert memory.send("GET", path).headers["Vary"] == "apikey"


def test_an_outage_is_a_503_and_passes(start, postgres, postgres_server, tmp_path):
    api, source = start(database=postgres), Published(DatabaseSettings(**postgres), tmp_path)
    api.publish(document())
    assert source.fetch(KEY) == document()
    postgres_server.execute("ALTER DATABASE iglu ALLOW_CONNECTIONS false")
    postgres_server.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'iglu'"
    )
    paths = ("/meta/health", "/meta/health/db", path_of())
    assert [api.send("GET", path).status for path in paths] == [200, 503, 503]
    with pytest.raises(UnreachableError):
        source.fetch(KEY)
    postgres_server.execute("ALTER DATABASE iglu ALLOW_CONNECTIONS true")
    assert api.get(path_of()) == (200, document())


def test_a_newer_format_is_refused(start, tmp_path):
    start().close()
    with closing(sqlite3.connect(tmp_path / "data/registry/registry.sqlite")) as db, db:
        db.execute("UPDATE piste_registry SET format = 99")
    with pytest.raises(PisteError, match="Upgrade Piste"):
        start()


def test_an_iglu_server_file_is_read(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("IGLU_SUPER_API_KEY", SUPER_KEY)
    caplog.set_level("INFO", "piste")
    file = tmp_path / "iglu.hocon"
    file.write_text(
        """
        repoServer.port = 8090
        iglu {
          repoServer { interface = "0.0.0.0", idleTimeout = 2 minutes, threadPool = "cached" }
          database {
            host = db, dbname = iglu, username = me, password = "1234"
            pool { type = "hikari", maximumPoolSize = 7 }
          }
          superApiKey = ${?IGLU_SUPER_API_KEY}
          preTerminationPeriod = "5 minutes"
          debug = true
        }
        """.replace("\n", "\r\n"),
        encoding="utf-8-sig",
    )
    settings = RegistrySettings.read(file)
    assert (settings.database.type, settings.database.max_pool_size) == ("postgres", 7)
    assert settings.database.password.get_secret_value() == "1234"
    assert settings.super_api_key.get_secret_value() == SUPER_KEY
    assert settings.repo_server.port == 8090
    assert settings.pre_termination_period.total_seconds() == 300
    assert settings.repo_server.idle_timeout.total_seconds() == 120
    assert "debug, repoServer.threadPool, database.pool" in caplog.text


@pytest.mark.parametrize(
    ("read", "text", "complaint"),
    [
        (RegistrySettings.read, "patchesAlowed = true", "Did you mean patchesAllowed"),
        (RegistrySettings.read, "database.type = postgres", "needs host, dbname, username"),
        (UpSettings.read, "registry.database.type = dummy", "cannot share"),
        (UpSettings.read, "registry.repoServer.port = 1", "--admin-port"),
    ],
)
def test_bad_settings_are_named(tmp_path, read, text, complaint):
    (tmp_path / "file").write_text(text)
    with pytest.raises(PisteError, match=complaint):
        read(tmp_path / "file")


def test_setup_is_repeatable_and_explains_failure(cli, tmp_path, postgres):
    def set_up(database):
        (tmp_path / "file").write_text(json.dumps({"database": database}))
        return cli("registry", "setup", "--config", tmp_path / "file")

    assert set_up(postgres)[0] == set_up(postgres)[0] == 0
    with pytest.raises(PisteError, match="no tables to set up"):
        set_up({"type": "dummy"})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(PisteError, match="Check the database settings") as caught:
            set_up(postgres | {"port": closed.getsockname()[1], "password": "hidden"})
    assert "hidden" not in str(caught.value)


@pytest.mark.skipif(not SCHEMATHESIS.exists(), reason="make test installs schemathesis")
def test_schemathesis_finds_no_server_error(start, database, tmp_path):
    api = start(database=database, patchesAllowed=True)
    assert api.get("/schemas/swagger.json") == api.get("/openapi.json")
    command = [SCHEMATHESIS, "run", f"{api.url}/api/openapi.json"]
    checks = "not_a_server_error,response_schema_conformance"
    options = ["--checks", checks, "--phases", "examples,fuzzing", "--seed", "1", "-n", "10"]
    result = subprocess.run(
        [*command, *options, "--url", api.url, "-H", f"apikey: {SUPER_KEY}"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert api.get("/drafts")[1], "the generated requests never reached the database"
