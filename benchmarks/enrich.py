"""Enrich's CPU time, beside only decoding the same payloads with the standard library."""

import base64
import json
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row
from piste.demo.schemas import write_registry
from piste.demo.traffic import PATH, Post, Traffic
from piste.enrich.configure import DEFAULTS, load_enrichments
from piste.enrich.pipeline import Enricher
from piste.iglu.settings import SchemaSettings, build_resolver
from piste.model import clock
from piste.model import payload as thrift
from piste.model.payload import Payload
from piste.runtime.child import relax_garbage_collection

_BATCH = 500


def run(quick: bool) -> Iterator[Row]:
    relax_garbage_collection()
    for what, most_events in (("POSTs of 1 to 10", 10), ("POSTs of one event", 1)):
        with TemporaryDirectory() as folder:
            ours, floor = _microseconds(Path(folder), most_events, 30_000 if quick else 300_000)
        figure = f"{ours / floor:.1f}x the decoding ({ours:.1f} and {floor:.1f} µs an event)"
        yield f"Enrich, default enrichments, {what}", figure, "5x or less"


def record(post: Post) -> bytes:
    """The request as the collector would store it."""
    headers = post.headers
    payload = Payload(
        ip_address=headers["X-Forwarded-For"],
        timestamp=clock.now(),
        encoding="UTF-8",
        collector="benchmark",
        user_agent=headers["User-Agent"],
        referer_uri=headers["Referer"],
        path=PATH,
        body=post.body,
        headers=[*map(": ".join, headers.items())],
        content_type=headers["Content-Type"].lower(),
        hostname="collector.example.com",
        network_user_id=headers["Cookie"].removeprefix("sp="),
        schema=thrift.SCHEMA,
    )
    return thrift.encode(payload)


def new_enricher(folder: Path) -> Enricher:
    settings = SchemaSettings(folder, (write_registry(folder),), offline=True)
    return Enricher(build_resolver(settings), load_enrichments(None, DEFAULTS))


def _microseconds(folder: Path, most_events: int, wanted: int) -> tuple[float, float]:
    """From cold caches, and with no event twice. The two sides take turns, batch by batch."""
    enricher, posts = new_enricher(folder), Traffic(seed=3).posts(most_events)
    ours = floor = events = 0.0
    while events < wanted:
        batch = list(islice(posts, _BATCH))
        records, bodies = [*map(record, batch)], [post.body for post in batch]
        start = time.process_time()
        events += len(list(enricher.enrich(records)))
        middle = time.process_time()
        _decode(bodies)
        ours, floor = ours + middle - start, floor + time.process_time() - middle
    return ours / events * 1e6, floor / events * 1e6


def _decode(bodies: list[bytes]) -> None:
    for body in bodies:
        for event in json.loads(body)["data"]:
            for name in ("cx", "ue_px"):
                if name in event:
                    json.loads(base64.urlsafe_b64decode(event[name] + "=="))
