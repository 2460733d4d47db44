import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from piste.errors import PisteError
from support.enrichments import derived, reason
from support.events import get, record
from support.schemas import publish, uri


def add(setup, body, **parameters):
    publish(setup.root, uri("note"))
    script = f"const NOTE = '{uri('note')}'; function process(event, params, headers) {{ {body} }}"
    setup.add("javascript_script_config", script=b64encode(script.encode()).decode(), **parameters)


def test_a_script_reads_and_sets_fields_and_adds_entities(setup):
    body = """
        event.setApp_id(params.prefix + event.getApp_id() + '\\t\\n');
        event.setUser_id(null);
        event.domain_sessionidx += 1;
        const cookie = JSON.parse(event.getDerived_contexts()).data[0].data.value;
        const data = [event.getPage_title(), event.getEvent().equals('page_view'), headers, cookie];
        return [{schema: NOTE, data: data}];
    """
    add(setup, body, config={"prefix": "é-"})
    setup.add("cookie_extractor_config", cookies=["a"])
    enrich = setup.launch()
    request = record(querystring="e=pv&aid=shop&uid=ada&vid=2", headers=["Cookie: a=1"])
    with ThreadPoolExecutor() as elsewhere:
        (event,), _ = elsewhere.submit(enrich, request).result()

    assert [event[it] for it in ("app_id", "user_id", "domain_sessionidx")] == [
        "é-shop    ",
        "",
        "3",
    ]
    assert derived(event) == [[None, True, ["Cookie: a=1"], "1"], {"name": "a", "value": "1"}]


def test_several_scripts_run_in_the_order_of_their_files_and_may_drop_or_erase(setup):
    add(
        setup,
        "if (event.getApp_id()) event.drop(); return [{schema: NOTE, data: 1}]",
        file="1.json",
    )
    add(setup, "event.eraseDerived_contexts(); return [{schema: NOTE, data: 2}]", file="2.json")
    good, bad = setup.launch()(get(aid="bot"), get())

    assert ([*map(derived, good)], bad) == ([[2]], [])


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("throw 'no bots'", "no bots"),
        ("return {schema: NOTE, data: 1}", "null or an array"),
        ("return [{schema: 'note', data: 1}]", "not an Iglu URI"),
        ("event.setTi_quantity('many')", "set ti_quantity"),
        ("event.setContexts('{')", "set contexts"),
        ("while (true) try { while (true); } catch (error) {}", "timeLimit"),
        ("/(a+)+$/.test('a'.repeat(60) + 'b')", "timeLimit"),
        ("globalThis.all = []; while (true) all.push(new ArrayBuffer(1e6))", "memoryLimitMb"),
        ("process(event)", "stack"),
        ("require('fs')", "require is not defined"),
    ],
)
def test_a_faulty_script_fails_only_its_event(setup, body, complaint):
    add(setup, f"if (event.getApp_id()) {{ {body} }}", timeLimit="200 ms", memoryLimitMb=8)
    good, (row,) = setup.launch()(get(), get(aid="x"), get())

    assert complaint in reason(row)
    assert len(good) == 2


@pytest.mark.parametrize(
    ("script", "complaint"), [(b"function (", "SyntaxError"), (b"var a", "no function called")]
)
def test_a_script_that_cannot_run_stops_start_up(setup, script, complaint):
    setup.add("javascript_script_config", script=b64encode(script).decode())

    with pytest.raises(PisteError, match=complaint):
        setup.launch()


def test_the_missing_extra_is_named(setup, monkeypatch):
    monkeypatch.setitem(sys.modules, "quickjs", None)
    add(setup, "")

    with pytest.raises(PisteError, match=r"\.\[javascript\]"):
        setup.launch()
