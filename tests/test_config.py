import json
import pickle
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piste import config
from piste.errors import PisteError
from piste.runtime.options import UpSettings
from support.docs import blocks


def read(tmp_path, text):
    (tmp_path / "piste.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
    return UpSettings.read(tmp_path / "piste.conf")


@pytest.mark.parametrize(
    "spelling",
    ["90 minutes", '"90 minutes"', "90m", "90.minutes", "1.5 hours", "5400000", "90 m # !"],
)
def test_durations(tmp_path, spelling):
    settings = read(tmp_path, f"streams.retention = {spelling}")

    assert settings.streams.retention == timedelta(minutes=90)


def test_the_example_in_the_docs(tmp_path):
    cookie = read(tmp_path, *blocks("docs/config.md", "hocon")).collector.cookie
    assert (cookie.name, cookie.expiration) == ("007", timedelta(days=14))


@pytest.mark.parametrize("text", ["007", "7", "1.50", "1e5", "10m", "1d-id", "true north", "it's"])
def test_unquoted_text_keeps_its_spelling(tmp_path, text):
    database = read(tmp_path, f"registry.database {{ password = {text}, dbname = {text} }}")
    database = pickle.loads(pickle.dumps(database)).registry.database
    assert database.password.get_secret_value() == database.dbname == text


@pytest.mark.parametrize("number", ["100000", "0100000", "1e5", "100000.0", '"100000"'])
def test_a_number_however_spelled(tmp_path, number):
    assert read(tmp_path, f"collector.maxBytes = {number}").collector.max_bytes == 100_000


def test_an_included_file_as_windows_saves_it(tmp_path):
    (tmp_path / "more.conf").write_bytes("collector.cookie.name = id\r\n".encode("utf-8-sig"))
    assert read(tmp_path, 'include "more.conf"').collector.cookie.name == "id"
    (tmp_path / "more.conf").write_text("collector.cookie.name = id", "utf-16")
    with pytest.raises(PisteError, match=r"more\.conf is not UTF-8"):
        read(tmp_path, 'include "more.conf"')


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (['a."b.c" = 1', '"a"."d" = ${SET}'], {"a": {"b.c": 1, "d": "set"}}),
        (["a = 1", "a = ${?UNSET}", "a = ${?UNSET_TOO}"], {"a": 1}),
        (["a = 1", "a = ${?SET}", "a = ${?UNSET}"], {"a": "set"}),
        (["a = [ ${?UNSET} ]", "b = [ x, ${?UNSET}, ${?SET} ]"], {"a": [], "b": ["x", "set"]}),
        (["a = [x]", "a += ${?UNSET}", "a += ${?SET}", "a += y"], {"a": ["x", "set", "y"]}),
        (["a = null-sink", "b = true.example.com"], {"a": "null-sink", "b": "true.example.com"}),
        ([r'a = "\u0026"', r'b = "\\u0026"'], {"a": "&", "b": r"\u0026"}),
        ([r'a = "C:\users"'], {"a": r"C:\users"}),
        (["a = ${SET}007", "b = 1.50 ${SET}"], {"a": "set007", "b": "1.50 set"}),
        (["\xa0\xa0a\xa0=\xa01\xa0", 'b = "\xa0"'], {"a": 1, "b": "\xa0"}),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_hocon_in_a_block(monkeypatch, lines, expected, newline):
    monkeypatch.setenv("SET", "set")
    text = newline.join(["block {", *lines, "}"])

    assert config.parse_hocon(text, "a.conf", Path()) == {"block": expected}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = old, a = ${b}, b = 1, b = ${?SET}", "set"),
        ('a = old, a = ${b}"-x", b = 1, b = ${?UNSET}', "1-x"),
        ("b = 1, b = ${?SET}, c = ${b}, c = ${?UNSET}, a = old, a = ${?c}", "set"),
        (
            "b { x = 1, y.z = 2 }, a = ${b} { x = 3 }, a.y.w = ${a.x}",
            {"x": 3, "y": {"z": 2, "w": 3}},
        ),
        ("a.b = [1], a { b += 2 }, a.c += 3", {"b": [1, 2], "c": [3]}),
        ("a = x, a = ${a}y, a = ${a} z", "xy z"),
        ("a.x = 1, a = null, a.y = 2", {"y": 2}),
        ("b = null, a = Lax, a = ${b}", None),
        ("a = null, a = ${?UNSET}", None),
        ('b = true, a = "is="${b}', "is=true"),
        (r'a = "s3:\/\/x"', "s3://x"),
        ("a = [http://x:80/y, z// comment\n]", ["http://x:80/y", "z"]),
        ('a = """ "x" # y""""', ' "x" # y"'),
        ('a { include "parts/more" }, outer = 2', {"x": 1, "y": 1, "z": 2}),
        ('include classpath("absent.conf"), a = 1', 1),
    ],
)
def test_overrides_substitutions_and_includes(tmp_path, monkeypatch, text, expected):
    monkeypatch.setenv("SET", "set")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/more.conf").write_text('include "beside.json"\ny = ${x}\nz = ${outer}')
    (tmp_path / "parts/beside.json").write_text('{"x": 1}')

    assert config.parse_hocon(text, "a.conf", tmp_path)["a"] == expected


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)
PIECES = [*'{}[]=:,."\\ \n#a1', "${", "${?", "+=", '"""', "//", "null", "include ", "\\ud83d"]


@given(st.dictionaries(st.text(), JSON), st.sampled_from([None, 2]), st.booleans())
def test_json_is_hocon_that_means_the_same(values, indent, escaped):
    text = json.dumps(values, indent=indent, ensure_ascii=escaped)

    assert config.parse_hocon(text, "a.conf", Path()) == values


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_read_or_refused_by_its_files_name(text):
    try:
        outcome = config.parse_hocon(f"a{text}", "a.conf", Path("/nonexistent"))
    except PisteError as error:
        outcome = str(error)

    assert isinstance(outcome, dict) or outcome.startswith("a.conf")


def test_a_json_document_may_hold_substitutions(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "secret")
    file = tmp_path / "resolver.json"

    file.write_text('{"apikey": ${KEY}, "text": "${KEY}"}')
    assert config.read_document(file) == {"apikey": "secret", "text": "${KEY}"}
    file.write_text('{"apikey": }')
    with pytest.raises(PisteError, match="not valid JSON"):
        config.read_document(file)


@pytest.mark.parametrize("text", ['{"a": [1,],\n}', '// Ours\n{"a": [1] # One\n}'])
def test_a_json_document_may_hold_comments_and_last_commas(tmp_path, text):
    (file := tmp_path / "resolver.json").write_text(text)
    assert config.read_document(file) == {"a": [1]}


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("{\u201ca\u201d: 1}", "plain double quotes"),
        ('{\n\xa0"a": 1}', "line 2: .* Remove the character NO-BREAK SPACE"),
        ('{"a": 1}'.encode("utf-16-le").decode(), "Save it as UTF-8"),
    ],
)
def test_an_odd_character_in_json_is_named(tmp_path, text, cure):
    (file := tmp_path / "resolver.json").write_text(text)
    with pytest.raises(PisteError, match=cure):
        config.read_document(file)


def test_a_file_saved_on_windows_with_a_substitution(tmp_path, monkeypatch):
    monkeypatch.setenv("COOKIE", "visitor")
    settings = read(tmp_path, "\ufeff# Ours\r\ncollector {\r\n  cookie.name = ${?COOKIE}\r\n}\r\n")

    assert settings.collector.cookie.name == "visitor"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            "collector.cookie.samesite = Lax",
            "collector.cookie.samesite is not a setting. Did you mean sameSite?",
        ),
        ("streams.retention = soon", "streams.retention: soon is not a duration"),
        ("streams.retention = 99999999 days", "a hundred years"),
        ("collector.port = 80", "remove interface and port"),
        ("collector = 5", "collector must be an object"),
        ("a = 1\ncollector {", "not valid HOCON"),
        ("a = ${MISSING_VARIABLE}", "MISSING_VARIABLE"),
        ("collector.cookie.name = \u201csp\u201d", "plain double quotes"),
        ("collector.cookie.domains = ['a.com', 'b.com']", "plain double quotes"),
        ("[1]", "not valid HOCON"),
        ("brokers = kafka1:9092,kafka2:9092", "line 1: a comma ends the value"),
        ("registry.database.password = p@ss", "in double quotes if it has a sign"),
        ("a = $PORT", "Write a variable as ${NAME}"),
        ("a = ${PORT:-80}", "with no default"),
        ("a = ${b}\nb = ${a}", "line 2: ${a} is not set"),
        ("a { b = ${a} }", "contains itself"),
        ("a = [1] 2", "joins only its like"),
        ('include required("absent.conf")', "absent.conf is missing"),
        ('include url("http://127.0.0.1/a.conf")', "only a file can be included"),
        ("a = 1".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, complaint):
    with pytest.raises(PisteError, match=r"piste\.conf") as error:
        read(tmp_path, text)

    assert complaint in str(error.value)


def test_snowplows_negative_cors_age_means_no_reuse(tmp_path):
    (file := tmp_path / "piste.conf").write_text("collector.cors.accessControlMaxAge = -1 seconds")

    assert UpSettings.read(file).collector.cors.access_control_max_age.total_seconds() == 0
