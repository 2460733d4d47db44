"""Data folders as each release left them when it was killed. `make*.py` say what is in them."""

import runpy
import shutil
import tarfile
from pathlib import Path

import piste
from piste import adobe
from piste.lake.location import Lake
from piste.lake.upkeep import upkeep
from piste.runtime.recovery import failures, replay
from piste.runtime.status import status
from support.adobe import deliver, hits, totals
from support.people import pseudonym
from support.pipeline import Pipeline

HERE = Path(__file__).parent
MAKE = runpy.run_path(str(HERE / "make.py"))
EVENTS = "SELECT to_json(events) FROM events ORDER BY event_key"
CLICKS = """SELECT user_id::INT, unstruct_event_com_acme_click_1.button FROM events
    WHERE source = 'tracker' ORDER BY ALL"""


def test_it_opens_whole_drains_compacts_and_still_drops_duplicates(tmp_path):
    with tarfile.open(HERE / "first.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    data, settings = tmp_path / "data", tmp_path / "settings"
    settings.write_text(MAKE["SETTINGS"])
    stored = piste.connect(data).sql(EVENTS).fetchall()
    assert len(piste.connect(data).sql(CLICKS).fetchall()) == 9

    def run_with_retries(*numbers):
        with Pipeline(data, "--config", settings) as pipeline:
            assert MAKE["schema_request"](pipeline, "GET").json()["self"]["name"] == "click"
            for number in numbers:
                MAKE["send"](pipeline, number)
            MAKE["send"](pipeline, 100, button=1)
            assert pipeline.stop() == 0
        assert "Restarting" not in pipeline.log.read_text()
        return pipeline.sql(CLICKS), pipeline.sql("SELECT user_id FROM failures ORDER BY ALL")

    failed = [("100",), ("101",)]
    assert run_with_retries(0) == ([(n, "buy") for n in range(11)], failed)
    upkeep(data)
    events = Lake.of(data).table("events")
    assert sum(file["partition.source"] == "tracker" for file in events.files()) == 1
    shutil.rmtree(data / "indexes")  # So that the merged file must know the keys.
    assert run_with_retries(*range(12)) == ([(n, "buy") for n in range(12)], failed)

    now = piste.connect(data).sql(EVENTS).fetchall()
    assert [row for row in now if row in stored] == stored
    assert [(row[0], *row[2:]) for row in adobe.report(data).fetchall()] == totals(hits(12))
    deliver(tmp_path / "feed", hits(5))  # The same delivery, sent again.
    adobe.load(tmp_path / "feed", data)
    assert piste.connect(data).sql("SELECT count(*) FROM adobe_hits").fetchall() == [(5,)]


def test_the_second_releases_erasures_seals_and_notes_still_hold(tmp_path):
    with tarfile.open(HERE / "second.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    data = tmp_path / "data"
    for note in (data / "up.json", data / "lake.json"):
        note.write_text(note.read_text().replace("/ROOT", str(tmp_path)))
    stored = piste.connect(data).sql(EVENTS).fetchall()
    assert len(stored) == 9

    def mend(event):
        event.self_describing["data"]["button"] = "mended"

    assert failures(data, reveal=True).commonest[0].example.values == ["1"]
    assert replay(data, fix=mend).landed == 1  # With the masks and schemas that were noted.
    options = ("--enrichments", tmp_path / "enrichments", "--schemas", tmp_path / "registry")
    with Pipeline(data, "--config", tmp_path / "settings", *options) as pipeline:
        for number, button in ((0, "buy"), (3, "buy"), (100, 1)):
            MAKE["send"](pipeline, number, button)
        assert pipeline.stop() == 0

    users = sorted((pseudonym(str(number)),) for number in {*range(10), 100, 101} - {3})
    assert pipeline.sql("SELECT user_id FROM events ORDER BY 1") == users
    assert [row for row in pipeline.sql(EVENTS) if row in stored] == stored
    assert failures(data).failures == 0
    assert status(data).accounts.problems == ()
