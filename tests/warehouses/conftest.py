import os
import sys
import threading
from contextlib import chdir, closing, contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from uuid import uuid4

import boto3
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from moto.server import ThreadedMotoServer
from typer.testing import CliRunner

from piste import adobe, warehouses
from piste.cli import app
from piste.lake import sql, table_view
from piste.lake.loader import Loader
from piste.lake.location import Lake
from piste.lake.table import Layout, Table
from support.bigquery import FakeBigQuery
from support.events import tsv
from support.postgres import postgres_server  # noqa: F401
from support.redshift import BUCKET, FakeRedshift
from support.schemas import offline_resolver

READER = sql.open_duckdb()


class Site:
    """A lake, and a warehouse to export it to."""

    def __init__(self, root, warehouse):
        self.root, self.warehouse = root, warehouse
        self.data, self.feeds, self.registry = root / "piste-data", root / "feeds", root / "iglu"
        self.kind = type(warehouse.target).__name__.lower()

    def track(self, *events):
        """Load events in one commit. `day` is a day of March 2024."""
        lines = []
        for event in map(dict, events):
            stamp = f"2024-03-{event.pop('day', 10)} 12:00:00.123"
            lines.append(tsv(event_id=str(uuid4()), collector_tstamp=stamp, **event))
        with closing(Loader(Lake.of(self.data), offline_resolver(self.registry), None)) as loader:
            loader.load_events(lines)

    def jot(self, *events):
        """Like `track`, into an `events` of three columns, which is far quicker to export."""
        self.append(
            "events",
            ("collector_date",),
            event_id=[str(uuid4()) for _ in events],
            user_id=pa.array([event.get("user_id") for event in events], pa.string()),
            collector_date=[date(2024, 3, event.get("day", 10)) for event in events],
        )

    def append(self, name, partitions=(), **columns):
        rows = pa.table(columns)
        table = Table(Lake.of(self.data), Layout(name, rows.schema, partitions, ()))
        table.evolve(rows.schema)
        files = table.write(rows) if partitions else [table.write_file(rows, {})]
        table.commit(files, table.next_stamp())

    def load_feeds(self):
        assert "failed" not in [outcome.state for outcome in adobe.load(self.feeds, self.data)]

    def delta(self, table="events"):
        return DeltaTable(self.data / "lake" / table)

    def export(self, name="events", /, dry_run=None, **settings):
        target = self.warehouse.target.model_copy(update=settings)
        return warehouses.export(name, target, self.data, dry_run=dry_run)

    def command(self):
        return [sys.executable, "-m", "piste", *self._words("events")]

    def run(self, table, *options):
        return self.piste(*self._words(table), *options)

    def piste(self, *words):
        with chdir(self.root):
            return CliRunner().invoke(app, words, catch_exceptions=False)

    def _words(self, table):
        return ["export", self.kind, table, *self.warehouse.arguments]

    def assert_equal(self, table="events", into=None):
        """Every value of every row, and nothing left staged."""
        with READER.cursor() as db:
            table_view.create_view(db, Lake.of(self.data).table(table))
            lake = db.sql(f"FROM {table}").to_arrow_table().to_pylist()
            db.execute(f"DROP VIEW {table}")
        target = self.warehouse.rows(into or table)
        assert sorted(map(plain, target), key=repr) == sorted(map(plain, lake), key=repr)
        assert self.warehouse.staged() == []


def plain(value):
    """The same for equal values, whichever database gave them."""
    match value:
        case dict():
            return {name: plain(value[name]) for name in sorted(value) if value[name] is not None}
        case list():
            return [plain(item) for item in value]
        case datetime():
            return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
        case date():
            return str(value)
        case Decimal():
            return float(value)
    return value


@pytest.fixture(autouse=True)
def no_clouds(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "PG")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    with server, closing(server):
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def moto_url():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@cache
def s3_client(url):
    return boto3.Session().client("s3", endpoint_url=url)


@pytest.fixture
def s3(moto_url, monkeypatch, no_clouds):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_url)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    client = s3_client(moto_url)
    client.create_bucket(Bucket=BUCKET)
    return client


@pytest.fixture
def redshift(postgres_server, s3, tmp_path):  # noqa: F811
    with serving(FakeRedshift(postgres_server, s3)) as server:
        yield Site(tmp_path, server)


@pytest.fixture
def bigquery(monkeypatch, tmp_path, no_clouds):
    with serving(FakeBigQuery()) as server:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", server.url)
        yield Site(tmp_path, server)


@pytest.fixture(params=["bigquery", "redshift"])
def site(request):
    return request.getfixturevalue(request.param)
