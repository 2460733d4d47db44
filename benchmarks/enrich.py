"""Enrich and the loader on each workload, by CPU time and without their streams."""

import base64
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.stage_worker import Measured, write_batches
from benchmarks.table import Row, cost
from benchmarks.workloads import USUAL, WORKLOADS, record, requests, write_schemas
from piste.demo.traffic import Post
from piste.model.schema_key import snowplow_uri

_EVENTS = 40_000

_PAGE_ID = {
    "field": "contexts",
    "schemaCriterion": snowplow_uri("web_page", "1-*-*"),
    "jsonPath": "$.id",
}
_LOCAL: dict[str, dict[str, object]] = {
    "anon_ip": {"anonOctets": 2},
    "cookie_extractor_config": {"cookies": ["sp"]},
    "cross_navigation_config": {},
    "http_header_extractor_config": {"headersPattern": "Origin|Referer"},
    "pii_enrichment_config": {
        "pii": [
            {"pojo": {"field": "user_id"}},
            {"pojo": {"field": "domain_userid"}},
            {"json": _PAGE_ID},
        ],
        "strategy": {"pseudonymize": {"hashFunction": "SHA-256", "salt": "benchmark"}},
    },
}
_CODE = b"function process(event) { event.setApp_id(event.getApp_id() + event.getPlatform()); }"
_SCRIPT = {"script": base64.b64encode(_CODE).decode()}


def run(quick: bool) -> Iterator[Row]:
    sizes = (400, _EVENTS, 10 * _EVENTS)[: 2 if quick else 3]
    inputs = [(USUAL, size) for size in sizes]
    inputs += [(workload, _EVENTS) for workload in WORKLOADS if workload != USUAL]
    loads = []
    for workload, events in inputs:
        given = f"{workload}, {events:,} events" if workload == USUAL else workload
        with _stored(requests(workload, events)) as folder:
            enriched = _measure("enrich", folder)
            assert enriched.good > (0.4 if workload == "Half invalid" else 0.9) * events, enriched
            yield _row("Enrich", given, enriched, at_most=5)
            if workload in ("POSTs of one", "POSTs of 100", "GETs"):
                continue  # How events were sent makes no difference to the loader.
            loaded = _measure("load", folder)
            assert (loaded.good, loaded.bad) == (enriched.good, enriched.bad)
            loads.append(_row("Load", given, loaded))

    with _stored(map(located, requests(USUAL, _EVENTS))) as folder:
        write_every_enrichment(folder / "enrichments")
        enriched = _measure("enrich", folder)
        assert enriched.good > 0.9 * _EVENTS, enriched
        yield _row("Enrich", every_enrichment().capitalize(), enriched)
    yield from loads


def every_enrichment() -> str:
    return "every local enrichment" + ("" if _databases() else " but ip_lookups")


def write_every_enrichment(folder: Path) -> Path:
    """Those that call no service. The defaults need no file."""
    folder.mkdir()
    for name, it in (_LOCAL | _databases() | {"javascript_script_config": _SCRIPT}).items():
        document = {
            "schema": snowplow_uri(name, "1-0-0"),
            "data": {"enabled": True, "parameters": it},
        }
        (folder / f"{name}.json").write_text(json.dumps(document))
    return folder


@contextmanager
def _stored(posts: Iterator[Post]) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        write_batches(write_schemas(Path(folder)), map(record, posts))
        yield Path(folder)


def _measure(stage: str, folder: Path) -> Measured:
    command = [sys.executable, "-m", "benchmarks.stage_worker", stage, folder]
    return Measured(*json.loads(subprocess.check_output(command)))


def _row(work: str, given: str, it: Measured, at_most: float | None = None) -> Row:
    rate = f"{(it.good + it.bad) / it.cpu_seconds:,.0f} events a CPU-second"
    ratio = cost(it.cpu_seconds / it.decoding_seconds, "decoding", at_most)
    return Row(work, given, rate, (ratio,), it.megabytes)


def _databases() -> dict[str, dict[str, object]]:
    """MaxMind's test databases and the full referer database, which are not ours to ship."""
    if not (outside := os.environ.get("PISTE_TEST_DATA")):
        return {}
    names = {"geo": "City", "isp": "ISP", "domain": "Domain", "connectionType": "Connection-Type"}
    return {
        "ip_lookups": {
            kind: {"uri": f"{outside}/data/maxmind", "database": f"GeoIP2-{name}-Test.mmdb"}
            for kind, name in names.items()
        },
        "referer_parser": {"uri": f"{outside}/data/referers", "database": "referers.yml"},
    }


def located(post: Post) -> Post:
    """Give each visitor an address of their own, in a network that the test database knows."""
    visitor = sha256(post.headers["Cookie"].encode()).digest()[:6].hex(":", 2)
    post.headers["X-Forwarded-For"] = f"2001:480::{visitor}"
    return post
