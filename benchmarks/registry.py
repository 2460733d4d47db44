"""The registry on SQLite as it grows, beside an empty handler on the same server."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

import urllib3

from benchmarks.harness import Row, raw_request, requests_per_second, server
from piste.model.schema_key import SchemaKey
from piste.registry import schemas
from piste.registry.database import Database
from piste.registry.settings import DatabaseSettings

SCHEMAS = 10_000

_KEY = {"apikey": str(uuid4())}
_FIELD = {"description": "One of the event's fields", "type": ["string", "null"], "maxLength": 255}
_BODY = json.dumps({"type": "object", "properties": {f"field_{n}": _FIELD for n in range(10)}})


def run(quick: bool) -> list[Row]:
    seconds, rounds, step = (2, 1, 10) if quick else (4, 3, 1)
    with (
        TemporaryDirectory() as scratch,
        _registry(0) as small,
        _registry(SCHEMAS) as large,
        server("benchmarks.servers", "empty") as (_, empty),
    ):
        http = urllib3.PoolManager(headers=_KEY)
        keys = http.request("POST", f"{large}/api/auth/keygen", json={"vendorPrefix": "com"}).json()
        reader = {"apikey": keys["read"]}
        rows = []
        for numbers in ([4321], range(0, SCHEMAS, step)):
            targets = [f"/api/schemas/{_key(number).path}" for number in numbers]
            started = time.perf_counter()
            for target in targets:
                assert http.request("GET", large + target, headers=reader).status == 200
            first_read = (time.perf_counter() - started) / len(targets)
            requests = [raw_request("GET", target, reader) for target in targets]
            rates = [
                [
                    requests_per_second(url, requests, seconds, Path(scratch))
                    for url in (large, empty)
                ]
                for _ in range(rounds)
            ]
            ours, bare = map(median, zip(*rates, strict=True))
            figure = (
                f"{ours / bare:.0%} of an empty handler ({ours:,.0f} and {bare:,.0f} requests/s)"
            )
            rows.append(
                (
                    f"Registry, repeated GET of {len(numbers):,} among {SCHEMAS:,} schemas",
                    figure,
                    "50%",
                )
            )
        rows.append(("Registry, first GET of a schema", f"{first_read * 1000:.1f} ms", "none"))

        # In turns, so that a noisy moment falls on both.
        times = [[_publish(http, url, SCHEMAS + n) for url in (small, large)] for n in range(100)]
        few, many = (1000 * median(each) for each in zip(*times, strict=True))
        figure = f"{few:.1f} ms with under 100 schemas, {many:.1f} ms with {SCHEMAS:,}"
        return [*rows, ("Registry, publish", figure, "no slower")]


def _key(number: int) -> SchemaKey:
    return SchemaKey(f"com.vendor{number % 100}", f"event_{number}", "jsonschema", 1, 0, 0)


@contextmanager
def _registry(size: int) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        database = Database(DatabaseSettings(), Path(folder))
        with database.write() as connection:
            for number in range(size):
                schemas.insert(connection, _key(number), _BODY, False, ())
        database.close()
        config = Path(folder, "iglu.hocon")
        settings = {"superApiKey": _KEY["apikey"], "repoServer": {"port": 0}}
        config.write_text(json.dumps(settings | {"preTerminationPeriod": 0}))
        with server("piste", "registry", "--config", config, "--data", folder) as (_, url):
            yield url


def _publish(http: urllib3.PoolManager, url: str, number: int) -> float:
    started = time.perf_counter()
    assert http.request("PUT", f"{url}/api/schemas/{_key(number).path}", body=_BODY).status == 201
    return time.perf_counter() - started
