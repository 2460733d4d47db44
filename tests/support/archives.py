from uuid import uuid4

import piste
from support.events import tsv
from support.schemas import contexts, entity, uri

WEB_PAGE = uri("WebPage", vendor="org.schema")
TIMING = uri("PerformanceTiming", vendor="org.w3")
BLOG_POST = contexts(
    entity(WEB_PAGE, {"genre": "blog", "breadcrumb": ["blog", "releases"]}),
    entity(TIMING, {"navigationStart": 1415358089861}),
)


def line(width=131, **fields):
    required = {"event_id": str(uuid4()), "collector_tstamp": "2024-03-10 12:00:00.000"}
    return b"\t".join(tsv(**required | fields).split(b"\t")[:width])


def joined(*lines):
    return b"".join(text + b"\n" for text in lines)


def rows(paths, select, **options):
    table = piste.extract(paths, select, **options).to_arrow()
    return [tuple(row.values()) for row in table.to_pylist()]


class Archive:
    """A folder of enriched TSV files."""

    def __init__(self, folder):
        self.folder = folder

    def save(self, content, name="events.tsv"):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file

    def write(self, *lines, name="events.tsv"):
        return self.save(joined(*lines), name)

    def value(self, select, **fields):
        ((value,),) = rows(self.write(line(**fields)), select)
        return value
