"""The registry's HTTP on SQLite as it grows, beside an empty handler on the same server."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

import urllib3

from benchmarks.harness import Peak, raw_request, requests_per_second, server
from benchmarks.table import Row, speed
from piste.model.schema_key import SchemaKey
from piste.registry import schemas
from piste.registry.database import Database
from piste.registry.settings import DatabaseSettings

SUPER_KEY = str(uuid4())

_FIELD = {"description": "One of the event's fields", "type": ["string", "null"], "maxLength": 255}
BODY = {"description": "An event", "type": "object"} | {
    "properties": {f"field_{n}": _FIELD for n in range(10)}
}

_SECONDS, _ROUNDS = 2, 3


def run(quick: bool) -> Iterator[Row]:
    with TemporaryDirectory() as scratch, server("benchmarks.servers", "empty") as (_, empty):
        for size in (1, 1000) if quick else (1, 1000, 10_000):
            with registry(size) as (pid, url), Peak(pid) as peak:
                measured, ratio = _measure(url, size, empty, Path(scratch))
            ratios = (speed(ratio, "an empty handler", 0.5),)
            given = f"{size:,} schema{'s' * (size > 1)}, each in turn"
            yield Row("Registry, GET", given, measured, ratios, peak.megabytes)


def key_of(number: int) -> SchemaKey:
    return SchemaKey(f"com.vendor{number % 100}", f"event_{number}", "jsonschema", 1, 0, 0)


@contextmanager
def registry(size: int) -> Iterator[tuple[int, str]]:
    """The process id and URL of `piste registry`, which holds so many schemas."""
    with TemporaryDirectory() as folder:
        database = Database(DatabaseSettings(), Path(folder))
        with closing(database), database.write() as connection:
            for number in range(size):
                schemas.insert(connection, key_of(number), json.dumps(BODY), False, ())
        config = Path(folder, "iglu.hocon")
        settings = {"superApiKey": SUPER_KEY, "repoServer": {"port": 0}}
        config.write_text(json.dumps(settings | {"preTerminationPeriod": 0}))
        with server("piste", "registry", "--config", config, "--data", folder) as (process, url):
            yield process.pid, url


def _measure(url: str, size: int, empty: str, scratch: Path) -> tuple[str, float]:
    http = urllib3.PoolManager(headers={"apikey": SUPER_KEY})
    keys = http.request("POST", f"{url}/api/auth/keygen", json={"vendorPrefix": "com"}).json()
    reader = {"apikey": keys["read"]}
    targets = [f"/api/schemas/{key_of(number).path}" for number in range(size)]
    first = median(_seconds(http, "GET", url + target, headers=reader) for target in targets)

    requests = [raw_request("GET", target, reader) for target in targets]
    rates = [
        [requests_per_second(one, requests, _SECONDS, scratch) for one in (url, empty)]
        for _ in range(_ROUNDS)
    ]
    ours, bare = map(median, zip(*rates, strict=True))

    new = (f"{url}/api/schemas/{key_of(size + number).path}" for number in range(100))
    publish = median(_seconds(http, "PUT", one, json=BODY) for one in new)
    times = f"uncached {1000 * first:.1f} ms; PUT {1000 * publish:.1f} ms"
    return f"{ours:,.0f} requests/s; {times}", ours / bare


def _seconds(http: urllib3.PoolManager, method: str, url: str, **options: object) -> float:
    started = time.perf_counter()
    assert http.request(method, url, **options).status in (200, 201)
    return time.perf_counter() - started
