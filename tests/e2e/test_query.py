import csv
import json
import signal
import subprocess
from datetime import timedelta

import pytest

from piste.lake.loader import Loader
from piste.lake.location import Lake
from support.commands import call_piste
from support.events import tsv
from support.pipeline import PISTE, run_piste
from support.schemas import offline_resolver

TITLE = '=1+1 "[bold]é\x9b'


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    line = tsv(
        event_id="1", collector_tstamp="2024-03-10 12:00:00.000", page_title=TITLE, txn_id="-1"
    )
    Loader(Lake.of(data), offline_resolver(), timedelta(1)).load_events([line])
    return data


@pytest.fixture
def query(data):
    return lambda sql, *options: run_piste("query", sql, "--data", data, *options)


def test_a_table_shows_values_as_text_in_utc(query, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    output = query("SELECT page_title, collector_tstamp, user_id FROM events").stdout

    assert output.splitlines()[-1].split("   ")[:3] == [
        '=1+1 "[bold]é\\x9b',
        "2024-03-10 12:00:00+00",
        "NULL",
    ]


def test_csv_keeps_a_formula_as_text_and_a_number_as_a_number(query):
    output = query(
        "SELECT page_title, txn_id, user_id, {a: [1]} AS nested FROM events", "--format", "csv"
    ).stdout

    assert list(csv.reader(output.splitlines()))[1] == [f"'{TITLE}", "-1", "", '{"a":[1]}']


def test_a_plan_is_shown_line_by_line(query):
    plan = query("EXPLAIN SELECT count(app_id) FROM events").stdout

    assert "Aggregate" in plan
    assert "\\n" not in plan


def test_json_lines(query):
    output = query(
        "SELECT page_title, {a: [txn_id]} AS _row FROM events ORDER BY 1;", "--format", "jsonl"
    ).stdout

    assert json.loads(output) == {"page_title": TITLE, "_row": {"a": [-1]}}


def test_an_empty_table_has_its_columns(query):
    assert query("SELECT failure_type FROM failures", "--format", "csv").stdout == "failure_type\n"


def test_mistakes_get_a_message_and_no_traceback(query, tmp_path):
    results = (
        query("SELECT page_titel FROM events"),
        run_piste("query", "SELECT 1", "--data", tmp_path),
    )

    for result, hint in zip(results, ("page_title", "Run `piste up` first"), strict=True):
        assert (result.returncode, result.stdout) == (1, "")
        assert result.stderr.startswith("Error: ")
        assert hint in result.stderr


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_value_that_fails_after_many_rows_gets_a_message(data, format):
    sql = "SELECT if(i < 1500000, '1', 'n/a')::INTEGER AS n FROM range(1500001) t(i)"

    result = call_piste("query", sql, "--data", data, "--format", format)

    assert (result.returncode, bool(result.stdout)) == (1, True)
    assert result.stderr.startswith("Error: Conversion Error: Could not convert string 'n/a'")


def test_ctrl_c_stops_a_query_between_rows(data):
    sql = "FROM range(1_000_000_000_000) WHERE range < 1500000 OR hash(range) = 1"
    command = [*PISTE, "query", sql, "--data", data, "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[1] == b""
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
