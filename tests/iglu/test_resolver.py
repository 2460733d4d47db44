import json
import time

import pytest

from piste.errors import PisteError
from piste.iglu import settings
from piste.iglu.resolver import Found, Missing
from piste.iglu.settings import SchemaSettings, build_resolver
from piste.model.schema_key import SchemaKey
from support.schemas import offline_resolver, publish, uri

CART = SchemaKey.parse(uri("cart"))
WEB_PAGE = SchemaKey.parse(uri("web_page", vendor="com.snowplowanalytics.snowplow"))


@pytest.fixture
def later(monkeypatch):
    """Moves the clock on."""

    def move(seconds):
        now = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: now() + seconds)

    return move


@pytest.fixture
def online(registry, tmp_path, monkeypatch):
    """Builds resolvers whose Iglu Central is `registry`."""
    monkeypatch.setattr(settings, "IGLU_CENTRAL", registry.url)
    return lambda **options: build_resolver(SchemaSettings(tmp_path / "cache", **options))


def resolver_file(folder, *repositories):
    schema = uri("resolver-config", "1-0-3", "com.snowplowanalytics.iglu")
    listed = [
        {"name": f"r{n}", "priority": 0, "vendorPrefixes": []} | r
        for n, r in enumerate(repositories)
    ]
    file = folder / "resolver.json"
    file.write_text(
        json.dumps({"schema": schema, "data": {"cacheSize": 5, "repositories": listed}})
    )
    return file


def test_a_folder_comes_before_the_built_ins_and_they_before_iglu_central(
    online, registry, tmp_path
):
    publish(tmp_path, WEB_PAGE.uri, title="ours")

    assert online(folders=(tmp_path,)).resolve(WEB_PAGE).schema["title"] == "ours"
    assert "id" in online().resolve(WEB_PAGE).schema["properties"]
    assert registry.requests == []


@pytest.mark.parametrize("inner", ["", "schemas"])
def test_a_schema_as_an_editor_saves_it(tmp_path, inner):
    file = publish(tmp_path, CART.uri)
    file.with_name("1-0-0.json").write_bytes('\ufeff{\r\n"title": "é"\r\n}\r\n'.encode())
    file.unlink()

    assert offline_resolver(tmp_path / inner).resolve(CART).schema == {"title": "é"}


def test_a_broken_schema_file_is_named_with_its_line(tmp_path):
    publish(tmp_path, CART.uri).write_text('{\n"type": }')

    (error,) = offline_resolver(tmp_path).resolve(CART).history[0]["errors"]
    assert "cart/jsonschema/1-0-0, line 2: not valid JSON" in error["message"]


def test_iglu_central_is_asked_once_and_cached_on_disk(online, registry):
    registry.schemas[f"/schemas/{CART.path}"] = {"title": "central"}

    for _ in range(2):
        assert online().resolve(CART).schema == {"title": "central"}
    assert len(registry.requests) == 1


def test_iglu_central_never_hears_of_the_users_own_vendor(online, registry, tmp_path):
    publish(tmp_path, uri("other"))

    assert isinstance(online(folders=(tmp_path,)).resolve(CART), Missing)
    assert isinstance(online(offline=True).resolve(CART), Missing)
    assert registry.requests == []


@pytest.mark.parametrize(
    ("vendor", "found"),
    [("com.snowplowanalytics.snowplow", True), ("com.google", True), ("com.acme", False)],
)
def test_a_prefix_does_not_hide_iglu_centrals_own_vendors(
    online, registry, tmp_path, monkeypatch, vendor, found
):
    def at(path, *prefixes):
        return {"connection": {"http": {"uri": registry.url + path}}, "vendorPrefixes": prefixes}

    monkeypatch.setattr(settings, "_is_iglu_central", lambda url: url.endswith("/central"))
    key = SchemaKey.parse(uri("rare", vendor=vendor))
    registry.schemas[f"/central/schemas/{key.path}"] = {}
    file = resolver_file(tmp_path, at("/central", "com.google", ""), at("/ours", "com."))

    assert isinstance(online(resolver_file=file).resolve(key), Found) == found


def test_not_found_is_cached_briefly(online, registry, later):
    resolver = online()
    assert not resolver.resolve(CART).unreachable
    registry.schemas[f"/schemas/{CART.path}"] = {}
    later(5)
    assert isinstance(resolver.resolve(CART), Missing)
    assert len(registry.requests) == 1

    later(60)
    assert isinstance(resolver.resolve(CART), Found)


def test_an_outage_is_told_apart_and_costs_one_request(online, registry, later):
    resolver, registry.status = online(), 503

    assert all(resolver.resolve(CART.at(0, addition)).unreachable for addition in range(50))
    assert len(registry.requests) == 1

    registry.status, registry.schemas[f"/schemas/{CART.path}"] = None, {}
    later(6)
    assert isinstance(resolver.resolve(CART), Found)


def test_a_flood_of_made_up_schemas_costs_few_requests_and_log_lines(
    online, registry, later, caplog
):
    resolver = online()
    answers = [resolver.resolve(SchemaKey.parse(uri(f"n{number}"))) for number in range(1000)]

    assert [answer.unreachable for answer in answers] == [False] * 200 + [True] * 800
    assert (len(registry.requests), len(caplog.records)) == (200, 1)
    later(61)
    registry.schemas[f"/schemas/{CART.path}"] = {}
    assert isinstance(resolver.resolve(CART), Found)


@pytest.mark.parametrize("answer", [b"<html>", b"[" * 100_000], ids=["a page", "too deep"])
def test_an_answer_that_is_no_json_counts_as_an_outage(online, registry, answer):
    registry.schemas[f"/schemas/{CART.path}"] = answer

    assert online().resolve(CART).unreachable


def test_a_closed_port_is_unreachable(online, registry):
    registry.shutdown()
    registry.server_close()

    assert online().resolve(CART).unreachable


def test_a_resolver_file_ranks_by_vendor_then_priority(online, registry, tmp_path):
    def at(path, **more):
        return {"connection": {"http": {"uri": f"{registry.url}/{path}/", "apikey": path}}, **more}

    file = resolver_file(
        tmp_path,
        at("low", priority=2),
        at("high", priority=1),
        at("own", priority=9, vendorPrefixes=["com.ac"]),
    )
    online(resolver_file=file).resolve(CART)

    assert registry.requests == [
        (f"/{name}/schemas/{CART.path}", name) for name in ("own", "high", "low")
    ]


def test_a_known_schema_outlasts_an_outage(online, registry, tmp_path, later):
    resolver = online(
        resolver_file=resolver_file(tmp_path, {"connection": {"http": {"uri": registry.url}}})
    )
    registry.schemas[f"/schemas/{CART.path}"] = {}
    found = resolver.resolve(CART)
    registry.status = 500
    later(700)

    assert resolver.resolve(CART) is found
    assert len(registry.requests) == 2


def test_a_mistake_in_a_resolver_file_is_named(online, tmp_path):
    file = resolver_file(
        tmp_path, {"connection": {"http": {"uri": "http://127.0.0.1", "apiKey": "k"}}}
    )

    with pytest.raises(
        PisteError, match=r"resolver\.json.*apiKey is not a setting. Did you mean apikey"
    ):
        online(resolver_file=file)
