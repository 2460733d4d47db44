import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from typer.testing import CliRunner

from piste.cli import app
from support.pipeline import wait_until
from support.registry import InThread


@pytest.fixture(autouse=True)
def no_keys_from_the_environment(monkeypatch):
    for name in ("IGLU_API_KEY", "IGLU_SUPER_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def postgres_server():
    """An administrator's connection to a throw-away server."""
    installed = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not installed[0]:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(installed[0]).parent
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def connect():
        try:
            return psycopg.connect(
                host="127.0.0.1", port=port, user="admin", dbname="postgres", autocommit=True
            )
        except psycopg.OperationalError:
            return None

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        create = [programs / "initdb", "-D", folder, "-U", "admin", "-A", "trust", "--no-sync"]
        subprocess.run([*create, "--locale=C", "-E", "UTF8"], check=True, **options)
        start = [programs / "postgres", "-D", folder, "-F", "-k", "", "-h", "127.0.0.1"]
        with subprocess.Popen(
            [*start, "-p", str(port)], stderr=subprocess.DEVNULL, **options
        ) as it:
            try:
                with wait_until(connect) as connection:
                    yield connection
            finally:
                it.send_signal(signal.SIGQUIT)


@pytest.fixture
def postgres(postgres_server):
    """Settings for an empty database."""
    postgres_server.execute("DROP DATABASE IF EXISTS iglu WITH (FORCE)")
    postgres_server.execute("CREATE DATABASE iglu")
    port = postgres_server.info.port
    return {"host": "127.0.0.1", "port": port, "dbname": "iglu", "username": "admin"}


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else {}


@pytest.fixture
def start(tmp_path):
    running = []

    def start(data="data", **settings):
        running.append(InThread(tmp_path / data, **settings))
        return running[-1]

    yield start
    for registry in running:
        registry.close()


@pytest.fixture
def api(start, database):
    return start(database=database)


@pytest.fixture
def memory(start):
    return start(database={"type": "dummy"})


@pytest.fixture
def cli():
    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        return result.exit_code, result.output

    return run
