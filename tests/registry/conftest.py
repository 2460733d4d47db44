import pytest
from typer.testing import CliRunner

from piste.cli import app
from support.postgres import postgres_server  # noqa: F401
from support.registry import InThread


@pytest.fixture(autouse=True)
def no_keys_from_the_environment(monkeypatch):
    for name in ("IGLU_API_KEY", "IGLU_SUPER_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def postgres(postgres_server):  # noqa: F811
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
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Away from any key that `make run` has left in ./piste-data.

    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        return result.exit_code, result.output

    return run
