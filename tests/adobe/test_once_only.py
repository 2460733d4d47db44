"""Nothing lost and nothing doubled."""

import shutil
import subprocess
import sys

import pytest
from deltalake import DeltaTable

from piste.iglu.settings import SchemaSettings, build_resolver
from piste.lake.loader import Loader
from piste.lake.location import Lake
from piste.model.event import FIELDS
from support.adobe import CORE, deliver, hits, pack, totals, tsv, write_manifest

PART = "02-shop_2018-08-01.tsv.gz"
KILLED_AT_A_COMMIT = """
import itertools, os, signal, sys
from piste import adobe
from piste.lake.table import Table
commit, commits = Table.commit, itertools.count(1)
def dying(*arguments, **options):
    if next(commits) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
    commit(*arguments, **options)
Table.commit = dying
adobe.load(sys.argv[1], sys.argv[2])
"""


def owners(site):
    return dict(site.sql("SELECT delivery, count(*) FROM events GROUP BY 1"))


def test_a_hit_is_one_event_while_any_delivery_holds_it(site):
    first, second = hits(10), hits(6, "2018-08-05", seed=2)
    deliver(site.source, first + first[:2])
    deliver(site.source, second + first[:4], "shop_2018-08-05")
    site.load()
    ids = set(site.sql("SELECT event_id FROM events"))
    assert owners(site) == {"shop_2018-08-01": 10, "shop_2018-08-05": 6}
    assert site.totals() == totals(first + second)

    for table in ("events", "adobe_hits"):
        DeltaTable(site.data / "lake" / table).optimize.compact()
    deliver(site.source, first[3:])
    assert site.states() == ["loaded", "unchanged"]
    assert owners(site) == {"shop_2018-08-01": 7, "shop_2018-08-05": 9}
    assert set(site.sql("SELECT event_id FROM events")) == ids

    DeltaTable(site.data / "lake/events").optimize.compact()
    deliver(site.source, [], "shop_2018-08-05")
    assert site.states() == ["unchanged", "loaded"]
    assert owners(site) == {"shop_2018-08-01": 7}
    assert site.sql("SELECT count(*) FROM adobe_hits") == [(7,)]


def test_two_feeds_of_a_suite_share_events_with_each_other_and_a_live_loader(site):
    resolver = build_resolver(SchemaSettings(cache=site.data / "cache", offline=True))
    live = Loader(Lake.of(site.data), resolver, None)
    line = {"event_id": "1", "collector_tstamp": "2018-08-01 10:00:00"}
    deliver(site.source, hits(5))
    site.load()
    site.load(outputs={"table": "other"})
    live.load_events(["\t".join(line.get(name, "") for name in FIELDS).encode()])
    live.close()
    deliver(site.source, hits(5)[:2])
    site.load()

    assert owners(site) == {"shop_2018-08-01": 2, "other/shop_2018-08-01": 3, None: 1}


def test_a_killed_load_run_again_equals_an_undisturbed_one(site, tmp_path):
    def contents():
        events = site.sql(
            "SELECT * EXCLUDE (load_tstamp, etl_tstamp) FROM events ORDER BY event_id"
        )
        return events, site.sql("FROM adobe_hits ORDER BY ALL")

    made = hits(20)
    deliver(site.source, made[:12])
    deliver(site.source, made[:3], "shop_2018-08-02")
    site.load()
    before = shutil.copytree(site.data, tmp_path / "before")
    deliver(site.source, made[2:], lookups={"browser.tsv": b"4000000000\tRenamed\n"})
    site.load()
    undisturbed = contents()

    for commit in range(1, 6):  # The lookup, the record, hits, events, and the record again.
        shutil.rmtree(site.data)
        shutil.copytree(before, site.data)
        command = [sys.executable, "-c", KILLED_AT_A_COMMIT, site.source, site.data, str(commit)]
        assert subprocess.run(command).returncode == -9
        assert site.states() == ["loaded", "unchanged"]
        assert contents() == undisturbed


def replace_part(folder, content, count=3):
    (folder / PART).write_bytes(content)
    counts = {path.name: 3 for path in folder.glob("0?-*")} | {PART: count}
    write_manifest(folder, "shop_2018-08-01", counts)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda at, good: (at / PART).write_bytes(good[:-1]), "its size is"),
        (lambda at, good: (at / PART).write_bytes(good[::-1]), "its MD5 is"),
        (lambda at, good: replace_part(at, good, 4), "it has 3 hits, and the manifest says 4"),
        (lambda at, good: replace_part(at, good[:-20]), "it is damaged"),
        (
            lambda at, good: replace_part(at, tsv(hits(2)) + tsv(hits(1), CORE[1:])),
            "hit 3 has 29 fields",
        ),
        (
            lambda at, good: replace_part(at, pack("gz", {"": b"x" * 2_000_000})),
            "it unpacks to over",
        ),
    ],
)
def test_a_bad_delivery_loads_nothing_and_the_others_go_on(site, spoil, cause):
    deliver(site.source, hits(9), layout="parts.tsv.gz", lookups={})
    deliver(site.source, hits(4), "shop_2018-08-02", lookups={})
    spoil(site.source, (site.source / PART).read_bytes())

    bad, good = site.load(input={"maxUnpackedGb": 0.001}, outputs={"events": False})

    assert (bad.state, good.state) == ("failed", "loaded")
    assert bad.notes[0].startswith(f"{PART}: {cause}")
    assert DeltaTable(site.data / "lake/adobe_hits").count() == 4


@pytest.mark.parametrize("manifest", [True, False])
def test_it_waits_for_parts_and_keeps_them_when_they_are_tidied_away(site, manifest):
    settings = {"outputs": {"events": False}}
    deliver(site.source, hits(9), layout="parts.tsv.gz", manifest=manifest)
    arriving = (site.source / PART).rename(site.source / f"{PART}.part")
    assert site.states(**settings) == ["waiting"]

    arriving.rename(site.source / PART)
    assert site.states(**settings) == ["loaded"]

    (site.source / "shop_2018-08-01.txt").unlink(missing_ok=True)
    (site.source / PART.replace("02", "03", 1)).unlink()
    assert site.states(**settings) == ["unchanged"]


def test_a_suite_that_sends_manifests_is_waited_for(site):
    deliver(site.source, hits(3))
    deliver(site.source, hits(3), "shop_2018-08-02", manifest=False)
    assert site.states(outputs={"events": False}) == ["loaded", "waiting"]

    (site.source / "shop_2018-08-02.fin").touch()
    assert site.states(outputs={"events": False}) == ["unchanged", "loaded"]
    assert site.states() == ["loaded", "loaded"]


@pytest.mark.parametrize("table", ["adobe_hits", "adobe_hits_deliveries", "events"])
def test_a_deleted_table_is_loaded_again(site, table):
    deliver(site.source, hits(3))
    site.load()
    shutil.rmtree(site.data / "lake" / table)
    assert table == "events" or owners(site) == {"shop_2018-08-01": 3}

    assert site.states() == ["loaded"]
    assert site.states() == ["unchanged"]
    assert site.sql("SELECT count(*) FROM adobe_hits UNION ALL SELECT count(*) FROM events") == [
        (3,),
        (3,),
    ]
