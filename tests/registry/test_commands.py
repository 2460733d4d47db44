import json
import re
import sqlite3
import stat
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from piste.cli.schemas import _key
from piste.errors import PisteError, TransientError
from piste.iglu.described import key_in
from piste.registry.database import Database
from piste.registry.permissions import make_super_key
from support.docs import ROOT, shell
from support.pipeline import Pipeline, wait_until
from support.registry import SUPER_KEY, Api, document, path_of
from support.schemas import unstruct, uri

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def save(folder, schema, suffix="", encoding="utf-8", newline="\n"):
    file = folder / (key_in(schema).path + suffix)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(schema, indent=2), encoding=encoding, newline=newline)
    return file


def test_lint_names_file_and_pointer(cli, tmp_path):
    save(tmp_path, document(properties={"id": TEXT}), ".json", "utf-8-sig", "\r\n")
    (tmp_path / "README.md").write_text("Not a schema.")
    assert cli("schemas", "lint", tmp_path)[0] == 1
    assert cli("schemas", "lint", tmp_path / "com.acme/click/..", "--fail-on", "error")[0] == 0
    assert cli("schemas", "lint", tmp_path, "--skip-checks", "description,stringLength")[0] == 0
    assert cli("schemas", "lint", tmp_path, "--skip-schemas", uri("click"))[0] == 0

    breaking = save(tmp_path, document("1-0-1", {"id": WHOLE}))
    gap = save(tmp_path, document("1-0-3", {"a": {"type": 12345}}))
    moved = save(tmp_path, document(name="moved")).rename(gap.with_name("7-0-0"))
    twice = save(tmp_path, document(name="twice"), ".json")
    save(tmp_path, document(name="twice"))
    early = save(tmp_path, document(name="early", **{"$supersedes": ["1-0-1"]}))
    (broken := gap.with_name("8-0-0")).write_text('{\n"a": 1,\n}')
    code, output = cli("schemas", "lint", tmp_path, "--fail-on", "error")
    assert code == 1
    for line in (
        f"{breaking}: ERROR /: $.id changes from string to int64",
        f"{gap}: ERROR /self/version: 1-0-2 is missing",
        f"{gap}: ERROR /properties/a/type: 12345 is not a type",
        f"{moved}: ERROR /self: self says com.acme/moved/jsonschema/1-0-0",
        f"{twice}: ERROR /self: ",
        f"{broken}: ERROR /: line ",
        f"{early}: ERROR /$supersedes: Superseded schema version(s) do not exist",
        "7 ERROR",
    ):
        assert line in output


def test_no_version_is_left_out_in_silence(cli, tmp_path, memory):
    avro = document() | {"self": document()["self"] | {"format": "avro"}}
    save(tmp_path, avro).with_name("2-0-0").write_text('{"type": "record"}')
    save(tmp_path, document(), ".JSON").with_name("1").write_text(json.dumps([uri("click")]))
    misnamed = save(tmp_path, document("1-0-1"), ".txt")
    unusable = save(tmp_path, document("1-0-2", default=float("nan")))
    code, output = cli("schemas", "push", tmp_path, memory.url, SUPER_KEY)
    assert code == 1
    assert f"refused {misnamed}\n  /self: self says com.acme/click/jsonschema/1-0-1;" in output
    assert f"refused {unusable}\n  /: line 11: not usable JSON" in output
    assert output.endswith("2 created, 0 updated, 0 unchanged, 2 refused\n")


def test_mistakes_in_arguments_are_explained(cli, tmp_path, memory):
    save(tmp_path / "good", document())
    unknown = SUPER_KEY.replace("5", "6")
    for arguments, complaint in (
        (["lint", tmp_path / "nowhere"], "does not exist"),
        (["lint", tmp_path, "--skip-checks", "descripton"], "Did you mean description"),
        (["push", tmp_path, memory.url, "--data", tmp_path], "needs a key.*--data"),
        (["push", tmp_path, "127.0.0.1:8081"], "Start it with http://"),
        (["pull", memory.url, memory.url], "Name the folder first"),
        (["push", tmp_path, memory.url, "secret"], "must be a UUID"),
        (["pull", tmp_path, memory.url, unknown], "does not know this key"),
        (["pull", tmp_path, f"{memory.url}/elsewhere", SUPER_KEY], "Check that it is a registry"),
        (["pull", tmp_path, "127.0.0.1", SUPER_KEY], "Start it with http://"),
        (["diff", tmp_path / "nowhere", tmp_path], "Cannot read"),
    ):
        with pytest.raises(PisteError, match=complaint):
            cli("schemas", *arguments)


def test_an_outage_is_not_taken_for_a_wrong_url(cli, tmp_path, memory, monkeypatch):
    def fail(_):
        raise TransientError("The database is down.")

    monkeypatch.setattr(Database, "read", fail)
    with pytest.raises(PisteError, match=r"answered 503\. See its log"):
        cli("schemas", "pull", tmp_path, memory.url, SUPER_KEY)


def test_the_local_key_is_only_for_loopback(tmp_path):
    key = make_super_key(tmp_path)
    assert _key("http://localhost:8081/api", None, tmp_path) == key
    for url in ("http://a.invalid", "http://localhost.a.invalid", "http://127.0.0.1:1@a.invalid"):
        assert _key(url, None, tmp_path) is None


def test_push_goes_in_version_order_repeats_and_fails_on_refusal(cli, tmp_path, memory):
    def push(*options):
        return cli("schemas", "push", tmp_path, memory.url, SUPER_KEY, *options)

    for addition in range(11):
        save(tmp_path, document(f"1-0-{addition}", {"id": TEXT}), ".json", "utf-8-sig", "\r\n")
    assert push()[1].endswith("11 created, 0 updated, 0 unchanged, 0 refused\n")
    assert push() == (0, "0 created, 0 updated, 11 unchanged, 0 refused\n")
    assert "already published as private" in push("--public")[1]

    file = save(tmp_path, document("1-1-0", {"id": WHOLE}))
    code, output = push()
    assert code == 1
    assert f"refused {file}\n  409: Breaking change: $.id" in output
    assert push("--force")[0] == 0
    save(tmp_path, document("1-1-0", {"id": WHOLE}, title="edited"))
    assert "Schema already exists" in push()[1]


def test_pull_then_push_moves_a_whole_registry(cli, tmp_path, start):
    old, new, folder = start("old"), start("new"), tmp_path / "pulled"
    old.publish(document(), document("1-0-1", **{"$supersedes": ["1-0-0"]}))
    old.publish(document(name="open", metadata={"isPublic": False}), query="isPublic=true")
    assert cli("schemas", "pull", folder, old.url, SUPER_KEY)[0] == 0
    assert cli("schemas", "push", folder, new.url, SUPER_KEY)[0] == 0
    for key in (SUPER_KEY, None):
        assert new.get("/schemas?repr=canonical", key) == old.get("/schemas?repr=canonical", key)
    assert new.get("/schemas", None) == (200, [uri("open")])


def test_moving_never_makes_a_private_version_public(cli, tmp_path, start):
    old, new, folder = start("old"), start("new"), tmp_path / "pulled"
    old.publish(document(), document("1-0-1"))
    with closing(sqlite3.connect(tmp_path / "old/registry/registry.sqlite")) as db, db:
        db.execute("UPDATE piste_schemas SET is_public = 1 WHERE addition = 0")
    assert "com.acme/click has both" in cli("schemas", "pull", folder, old.url, SUPER_KEY)[1]
    assert "com.acme/click has both" in cli("schemas", "pull", folder, old.url)[1]
    assert cli("schemas", "push", folder, new.url, SUPER_KEY)[0] == 0
    assert new.get("/schemas", None) == (200, [])


def test_a_public_name_with_an_unpublished_version_stays_public(cli, tmp_path, memory):
    memory.publish(document(), query="isPublic=true")
    cli("schemas", "pull", tmp_path, memory.url)
    save(tmp_path, document("1-0-1"))
    cli("schemas", "pull", tmp_path, memory.url)
    assert cli("schemas", "push", tmp_path, memory.url, SUPER_KEY)[0] == 0
    assert len(memory.get("/schemas", None)[1]) == 2


def test_push_restores_a_link_that_only_the_superseded_version_records(cli, tmp_path, memory):
    save(tmp_path, document(**{"$supersededBy": "1-0-1"}))
    save(tmp_path, document("1-0-1"))
    assert cli("schemas", "push", tmp_path, memory.url, SUPER_KEY)[0] == 0
    assert memory.get(path_of())[1]["$supersededBy"] == "1-0-1"


def test_iglu_central_is_pushed_and_pulled_back_equal(cli, shared, tmp_path, api):
    def contents(folder):
        files = folder.glob("*/*/jsonschema/*")
        return {file.relative_to(folder): json.loads(file.read_bytes()) for file in files}

    central = shared / "data/iglu-central"
    assert cli("schemas", "push", central, api.url, SUPER_KEY, "--force")[0] == 0
    assert cli("schemas", "pull", tmp_path / "pulled", api.url, SUPER_KEY)[0] == 0
    assert len(pulled := contents(tmp_path / "pulled")) > 600
    assert pulled == contents(central / "schemas")


def test_piste_up_validates_with_a_new_schema_and_the_manual_is_true(tmp_path):
    data = tmp_path / "piste-data"
    with Pipeline(data) as pipeline:
        key_file = data / "registry/super-api-key"
        assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
        api = Api(pipeline.admin, key_file.read_text().strip())

        def track():
            fields = {"e": "ue", "p": "web", "tv": "t", "ue_pr": unstruct(uri("view"), {"id": 7})}
            assert pipeline.request("GET", "/i", fields=fields).status == 200

        def appended(stream):
            metrics = pipeline.http.request("GET", f"{pipeline.admin}/metrics").data.decode()
            return f'piste_stream_records_total{{stream="{stream}"}} 1.0' in metrics

        track()
        wait_until(lambda: appended("bad"))  # Enrich now remembers that there is no such schema.
        api.publish(document(name="view", properties={"id": WHOLE}))
        time.sleep(1.5)
        track()
        run_the_manual(tmp_path, pipeline.admin)
        assert pipeline.stop() == 0
        assert pipeline.sql("SELECT unstruct_event_com_acme_view_1.id FROM events") == [(7,)]


def run_the_manual(folder, admin):
    """Run each `sh` block, and compare what it prints with a `text` block right after it."""
    manual = (ROOT / "docs/registry.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", manual, re.DOTALL)
    assert len(blocks) > 3
    for script, expected in blocks:
        local = script.replace("http://127.0.0.1:8081", admin).replace("= 8090", "= 0")
        if "# Runs until stopped" in script:
            local = f"coproc {{ exec {script}}}; head -1 <&${{COPROC[0]}}; kill $!; wait $!"
            expected = "The registry is up"
        output = shell(local, folder, Path(sys.executable).parent)
        assert not expected or output.partition(" at http:")[0] == expected
