"""Tracker traffic: the demo shop's, and the same bent into shapes that nothing was tuned to."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any
from urllib.parse import urlencode

from piste.demo.schemas import CUSTOMER
from piste.demo.traffic import PATH, Parameters, Post, Traffic
from piste.enrich.configure import DEFAULTS, load_enrichments
from piste.enrich.pipeline import Enricher
from piste.iglu import described
from piste.iglu.settings import SchemaSettings, build_resolver
from piste.model import clock
from piste.model import payload as thrift
from piste.model.payload import Payload
from support.shop import write_registry

USUAL = "POSTs of 1 to 10"

_KINDS = [CUSTOMER._replace(name=f"kind_{number}") for number in range(200)]
_PROPERTIES = {
    "id": {"type": "string", "format": "uuid"},
    "label": {"type": ["string", "null"], "maxLength": 255},
    "position": {"type": "integer", "minimum": 0, "maximum": 1000},
    "price": {"type": "number", "multipleOf": 0.01, "minimum": 0, "maximum": 100_000},
    "seenAt": {"type": "string", "format": "date-time"},
}
_WORDS = ("照明", "светильник", "مصباح", "λάμπα", "💡", "điện", "Süßholz", "स्तंभ")


class Get(Post):
    """One event in the query string."""

    @property
    def body(self) -> bytes:
        return b""


def target(request: Post) -> str:
    return f"/i?{urlencode(request.events[0])}" if isinstance(request, Get) else PATH


def record(request: Post) -> bytes:
    """The request as the collector would store it."""
    headers, (path, _, query) = request.headers, target(request).partition("?")
    payload = Payload(
        ip_address=headers["X-Forwarded-For"],
        timestamp=clock.now(),
        encoding="UTF-8",
        collector="benchmark",
        user_agent=headers["User-Agent"],
        referer_uri=headers["Referer"],
        path=path,
        querystring=query or None,
        body=request.body or None,
        headers=[*map(": ".join, headers.items())],
        content_type=None if query else headers["Content-Type"].lower(),
        hostname="collector.example.com",
        network_user_id=headers["Cookie"].removeprefix("sp="),
        schema=thrift.SCHEMA,
    )
    return thrift.encode(payload)


def write_schemas(root: Path) -> Path:
    """A static registry with every schema that the workloads name."""
    for key in _KINDS:
        schema = {"$schema": described.META, "self": described.self_of(key), "type": "object"}
        schema |= {"properties": _PROPERTIES, "required": ["id"], "additionalProperties": False}
        file = root / "schemas" / key.path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(schema))
    return write_registry(root)


def new_enricher(folder: Path) -> Enricher:
    settings = SchemaSettings(folder, (write_schemas(folder),), offline=True)
    return Enricher(build_resolver(settings), load_enrichments(None, DEFAULTS))


def requests(workload: str, events: int, seed: int = 3) -> Iterator[Post]:
    """Enough requests for that many events, no two of which are the same."""
    for request in WORKLOADS[workload](Traffic(seed), Random(seed)):
        yield request
        if (events := events - len(request.events)) <= 0:
            return


def _hundreds(traffic: Traffic, _: Random) -> Iterator[Post]:
    singles = traffic.posts(1)
    while posts := list(islice(singles, 100)):
        yield Post(posts[0].headers, [post.events[0] for post in posts])


def _never_repeated(traffic: Traffic, _: Random) -> Iterator[Post]:
    for number, post in zip(count(), traffic.posts(1)):
        (event,) = post.events
        urls = {name: f"{event[name]}#{number}" for name in ("url", "refr") if name in event}
        agent = {"User-Agent": f"{post.headers['User-Agent']} Build/{number}"}
        yield Post(post.headers | agent, [event | urls])


def _each_event(change: Callable[[Parameters, list[Any], Random], object]) -> "Workload":
    """`change` may alter an event's parameters, and its list of entities."""

    def changed(event: Parameters, random: Random) -> Parameters:
        envelope = json.loads(urlsafe_b64decode(event["cx"] + "=="))
        change(event, envelope["data"], random)
        text = json.dumps(envelope, separators=(",", ":"), ensure_ascii=False)
        return event | {"cx": urlsafe_b64encode(text.encode()).decode().rstrip("=")}

    return lambda traffic, random: (
        replace(post, events=[changed(event, random) for event in post.events])
        for post in traffic.posts()
    )


def _entity(event: Parameters, kinds: int, random: Random, label: str = "Brass lamp") -> object:
    data = {
        "id": event["eid"],
        "label": label,
        "position": random.randint(0, 1000),
        "price": random.randint(1, 99_999) / 100,
        "seenAt": clock.to_iso(int(event["dtm"]) - random.randint(0, 60_000)),
    }
    return {"schema": random.choice(_KINDS[:kinds]).uri, "data": data}


def _twenty_entities(event: Parameters, entities: list[Any], random: Random) -> None:
    entities += [_entity(event, 5, random) for _ in range(20 - len(entities))]


def _many_schemas(event: Parameters, entities: list[Any], random: Random) -> None:
    entities[-1] = _entity(event, len(_KINDS), random)


def _half_invalid(_: Parameters, entities: list[Any], random: Random) -> None:
    if random.random() < 0.5:
        entities[-1]["data"]["pastOrders"] = "several"


def _not_ascii(event: Parameters, entities: list[Any], random: Random) -> None:
    words = Random(event["url"]).choices(_WORDS, k=4)
    event["page"], event["uid"] = " ".join(words), words[0] + event["duid"][:4]
    event["url"] = event["url"].replace("/lamps/", f"/{words[1]}/{words[2]}/")
    entities[-1] = _entity(event, 1, random, " ".join(words))


Workload = Callable[[Traffic, Random], Iterator[Post]]
WORKLOADS: dict[str, Workload] = {
    USUAL: lambda traffic, _: traffic.posts(10),
    "POSTs of one": lambda traffic, _: traffic.posts(1),
    "GETs": lambda traffic, _: (Get(post.headers, post.events) for post in traffic.posts(1)),
    "POSTs of 100": _hundreds,
    "20 entities an event": _each_event(_twenty_entities),
    "200 schemas": _each_event(_many_schemas),
    "No user agent or URL twice": _never_repeated,
    "Half invalid": _each_event(_half_invalid),
    "Non-ASCII text": _each_event(_not_ascii),
}
