"""Archives of enriched TSV, made from the demo shop's traffic."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import count, cycle, islice
from pathlib import Path

from isal import igzip

from benchmarks.workloads import new_enricher, record
from piste.demo.traffic import Traffic
from piste.model.event import FIELDS

USUAL = 100_000
"""Events, of about 2 kB each."""

Fields = dict[str, str]


def sample(scratch: Path) -> list[Fields]:
    """It also leaves the shop's schemas in `scratch`."""
    posts = map(record, islice(Traffic(seed=5).posts(), 2000))
    lines = (line.decode() for good, line in new_enricher(scratch).enrich(posts) if good)
    return [dict(zip(FIELDS, line.split("\t"), strict=True)) for line in lines]


def lines(
    events: list[Fields], total: int, change: Callable[[Fields], Fields] = dict
) -> Iterator[bytes]:
    """The events over and over, each time with other ids."""
    texts = ("\t".join(change(event | {"event_id": "\0"}).values()) + "\n" for event in events)
    parts = [text.encode().split(b"\0") for text in texts]
    for number, (before, after) in zip(range(total), cycle(parts), strict=False):
        yield b"%s00000000-0000-4000-8000-%012d%s" % (before, number, after)


def write(
    folder: Path, lines: Iterable[bytes], each: int = 10 * USUAL, packed: bool = False
) -> Path:
    """Files of `each` lines."""
    folder.mkdir()
    remaining = iter(lines)
    for number, first in zip(count(), remaining):
        name = folder / f"part-{number:05}{'.gz' * packed}"
        with (igzip.open if packed else open)(name, "wb") as file:
            file.write(first)
            file.writelines(islice(remaining, each - 1))
    return folder


def in_japanese(event: Fields) -> Fields:
    text = "滑走路の雪質とリフトの運行状況 🎿 " * 4
    contexts = event["contexts"].replace('"tier":"', f'"tier":"{text}')
    return event | {"page_title": text, "page_urlpath": f"/{text}", "contexts": contexts}


def with_20_entities(event: Fields) -> Fields:
    contexts = json.loads(event["contexts"])
    contexts["data"] = list(islice(cycle(contexts["data"]), 20))
    return event | {"contexts": json.dumps(contexts, separators=(",", ":"))}
