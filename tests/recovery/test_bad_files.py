import gzip
import json
import lzma
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piste.enrich.request import Request
from piste.errors import PisteError
from piste.iglu.validator import Validator
from piste.model import payload as thrift
from piste.recovery.original import Original
from piste.runtime.recovery import Choice
from support.carts import cart, to_number
from support.events import batch_body, get

BAD_ROWS = "com.snowplowanalytics.snowplow.badrows"
TIME = "2021-05-04T03:02:01.123Z"
REQUEST = {
    "vendor": "com.snowplowanalytics.snowplow",
    "version": "tp2",
    "encoding": "UTF-8",
    "timestamp": TIME,
}
PROBLEM = {"field": "body", "value": None, "expectation": "something else"}


def row(kind, version, failure, payload):
    processor = {"artifact": "enrich", "version": "3.8.0"}
    data = {"processor": processor, "failure": {"timestamp": TIME} | failure, "payload": payload}
    return {"schema": f"iglu:{BAD_ROWS}/{kind}/jsonschema/{version}", "data": data}


def event(app, listed=True):
    sent = {"e": "pv", "aid": app, "co": cart()}
    pairs = [{"name": name, "value": value} for name, value in sent.items()]
    raw = REQUEST | {"loaderName": "ssc-2.9.0", "parameters": pairs if listed else sent}
    return {"raw": raw, "enriched": {"app_id": app, "v_collector": "ssc-2.9.0", "v_etl": "3.8.0"}}


def request(*events):
    return REQUEST | {"collector": "ssc-2.9.0", "body": batch_body(*events).decode()}


def record(app):
    return b64encode(get(aid=app)).decode()


def rows():
    refused = {"vendor": REQUEST["vendor"], "version": "tp2", "messages": [PROBLEM]}
    invalid = {"messages": [{"field": "co", "value": None, "error": "invalid json"}]}
    lookup = {"messages": [{"enrichment": None, "message": {"error": "timed out"}}]}
    thrift_error = {"loader": "thrift", "message": {"error": "bad query"}}
    sizes = {"maximumAllowedSizeBytes": 1, "actualSizeBytes": 2, "expectation": "smaller"}
    return [
        row("schema_violations", "2-0-0", invalid, event("a")),
        row("schema_violations", "1-0-0", invalid, event("b", listed=False)),
        row("enrichment_failures", "2-0-0", lookup, event("c")),
        row("adapter_failures", "1-0-0", refused, request({"aid": "d"})),
        row("tracker_protocol_violations", "1-0-0", refused, request({"aid": "e"}, {"vid": "x"})),
        row("collector_payload_format_violation", "1-0-0", thrift_error, record("f")),
        row("generic_error", "1-0-0", {"errors": ["oops"]}, record("g")),
        row("size_violation", "1-0-0", sizes, "cut"),
    ]


def lines(bad_rows):
    return "".join(json.dumps(one) + "\r\n" for one in bad_rows).encode("utf-8-sig")


def test_the_rows_here_fit_their_published_schemas(shared):
    for one in rows():
        schema = json.loads((shared / "data/iglu-central/schemas" / one["schema"][5:]).read_text())
        assert Validator(schema).reports(one["data"]) == []


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
def test_every_type_with_a_payload_lands_once(shop, tmp_path, compress):
    first, *others = rows()
    wrapped = row("recovery_error", "1-0-0", {}, first)
    (file := tmp_path / "part-0").write_bytes(compress(lines([wrapped, *others])))

    assert shop.replay(files=file, fix=to_number, dry_run=True).passed == 7
    assert not shop.lake.names()
    assert [shop.replay(files=file, fix=to_number).landed for _ in range(2)] == [7, 0]
    assert shop.sql("SELECT string_agg(app_id, '' ORDER BY app_id) FROM events") == [("abcdefg",)]
    time = "SELECT epoch_ms(collector_tstamp) FROM events WHERE app_id = 'a'"
    assert shop.sql(time) == [(1_620_097_321_123,)]
    assert shop.open("failure_type") == [("enrichment_failures",), ("size_violation",)]


def test_only_the_chosen_rows_of_the_files_are_touched(shop, tmp_path):
    shop.send(get(co=cart(), aid="a"))
    (file := tmp_path / "part-0").write_bytes(lines(rows()) + b"\n{}\nnot json\n")
    report = shop.replay(Choice(app="a"), files=file, fix=to_number)

    assert (report.rows_read, report.chosen, report.landed) == (8, 1, 1)
    assert [fault.partition(" (")[0] for fault in report.faults] == [
        f"{file}, line 10: not a self-describing bad row"
    ]
    assert shop.open() == [("$.price",)]
    assert shop.replay(Choice(app="none"), files=file).chosen == 0


def test_files_in_another_encoding_are_named(shop, tmp_path):
    bad, fix = tmp_path / "bad.json", tmp_path / "fix.py"
    bad.write_bytes(lines(rows()[:1])[3:].replace(b'"a"', '"Café"'.encode("cp1252")))
    assert "line 1: not UTF-8" in shop.replay(files=bad).faults[0]
    fix.write_text("def fix(event): pass", "utf-16")
    with pytest.raises(PisteError, match="UTF-8"):
        shop.replay(files=bad, fix=fix)


@given(st.dictionaries(st.text("a&=;%+2B é", min_size=1), st.none() | st.text("a&=;%+2B é\n")))
def test_parameters_reach_enrich_unchanged(parameters):
    original = Original(thrift.decode(get()), parameters, is_event=False)

    assert Request(original.record()).query == parameters
