"""A large lake, made by repeating some enriched demo traffic with new ids and times."""

import atexit
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import chain, islice
from pathlib import Path
from tempfile import mkdtemp

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction

import piste
from benchmarks.workloads import new_enricher, record
from piste.demo.traffic import SmallShop
from piste.iglu.settings import SchemaSettings, build_resolver
from piste.lake.files import typed
from piste.lake.loader import Loader
from piste.lake.location import Lake
from piste.lake.once import WRITTEN
from piste.lake.table import Table, removal
from support.shop import write_registry

SIZES = (5000, 1_000_000, 10_000_000)
DAYS = 30
SESSION = "contexts_com_snowplowanalytics_snowplow_client_session_1"
PAGE = "contexts_com_snowplowanalytics_snowplow_web_page_1"

_MOST_COPIES = 1000
_FEWEST_EVENTS_A_COPY = 50
_COPIES_BETWEEN_RETURNS = 300
_ROW_GROUP_BYTES = 48 << 20
_TIMES = ("collector_tstamp", "derived_tstamp", "dvce_created_tstamp", "failure_tstamp")
_DEVICES = ("domain_userid", f"{SESSION}.user_id")
_IDS = (
    *("event_id", "event_key", "failure_id", "domain_sessionid"),
    *(f"{SESSION}.session_id", f"{PAGE}.id"),
)


@cache
def folder(events: int) -> Path:
    """A data folder with about so many events, up to now, in a file a day. It lasts for the run."""
    data = Path(mkdtemp())
    atexit.register(shutil.rmtree, data)
    build(data, events)
    return data


def build(data: Path, events: int) -> None:
    copies = min(_MOST_COPIES, events // _FEWEST_EVENTS_A_COPY)
    lake, enricher, posts = Lake.of(data), new_enricher(data), SmallShop(seed=1).posts()
    good, bad = [], []
    while len(good) < events / copies:
        for is_good, line in enricher.enrich([*map(record, islice(posts, 10))]):
            (good if is_good else bad).append(line)
    resolver = build_resolver(SchemaSettings(data, (write_registry(data),), offline=True))
    with closing(Loader(lake, resolver, None)) as loader:
        loader.load_events(good)
        loader.load_failures(bad)

    # Spread out, so that some sessions cross midnight.
    duck, apart = piste.connect(data), DAYS * 86_400 // copies
    events = f"""SELECT * EXCLUDE (source, collector_date, earlier) REPLACE (
            derived_tstamp - earlier AS collector_tstamp,
            derived_tstamp - earlier AS derived_tstamp,
            dvce_created_tstamp - earlier AS dvce_created_tstamp)
        FROM (SELECT *, to_seconds(hash(domain_sessionid) % {apart}) AS earlier FROM events)"""
    failures = f"""SELECT * EXCLUDE (failure_date, moved) REPLACE (
            moved AS collector_tstamp, moved AS failure_tstamp)
        FROM (SELECT *, collector_tstamp - to_seconds(hash(failure_id) % {apart}) AS moved
            FROM failures)"""
    for name, query in (("events", events), ("failures", failures)):
        table, rows = lake.table(name), duck.sql(query).order("collector_tstamp").to_arrow_table()
        _repeat(table, typed(rows, table.schema).combine_chunks().to_batches()[0], copies)


def _repeat(table: Table, rows: pa.RecordBatch, count: int) -> None:
    """Put copies of the rows in place of the table's, in files like those of a compaction."""
    now, seeds, apart = datetime.now(UTC), table.files(), timedelta(days=DAYS) / count
    copies_in_group = max(1, _ROW_GROUP_BYTES // rows.nbytes)

    def write_day(ago: int) -> list[AddAction]:
        opens = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=ago)
        closes = opens + timedelta(days=1)
        first, last = max(0, (now - closes) // apart - 2), (now - opens) // apart + 1
        copies = (_copy(rows, n, apart) for n in reversed(range(first, min(last, count))))
        if not (parts := [*filter(len, (_between(one, opens, closes) for one in copies))]):
            return []
        starts = range(0, len(parts), copies_in_group)
        groups = (pa.Table.from_batches(parts[at : at + copies_in_group]) for at in starts)
        values = {name: str(opens.date()) for name in table.layout.partitions}
        values |= {"source": "tracker"} if "source" in values else {}
        return [table.writer.write_file(groups, values)]

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        added = [*chain(*threads.map(write_day, range(DAYS + 1)))]
    table.commit([*map(removal, seeds), *added], table.next_stamp(), {WRITTEN: count * len(rows)})
    table.folder.delete(file["path"] for file in seeds)


def _copy(rows: pa.RecordBatch, number: int, apart: timedelta) -> pa.RecordBatch:
    def changed(path: str, column: pa.Array) -> pa.Array:
        if path in _TIMES:
            return pc.subtract(column, number * apart)
        if path in _IDS or path in _DEVICES:
            prefix = number if path in _IDS else number % _COPIES_BETWEEN_RETURNS
            return pc.binary_replace_slice(column, 0, 8, f"{prefix:08x}")
        if path not in (SESSION, PAGE):
            return column
        entities = column.values
        fields = [changed(f"{path}.{one.name}", entities.field(one.name)) for one in entities.type]
        entities = pa.StructArray.from_arrays(fields, fields=[*entities.type])
        return pa.ListArray.from_arrays(column.offsets, entities, column.type)

    return pa.record_batch([*map(changed, rows.schema.names, rows.columns)], rows.schema)


def _between(rows: pa.RecordBatch, opens: datetime, closes: datetime) -> pa.RecordBatch:
    """The rows are in order of time."""
    start, end = (pc.less(rows["collector_tstamp"], time).true_count for time in (opens, closes))
    return rows[start:end]
