"""One suite for both databases."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from threading import Barrier
from uuid import uuid4

from piste.iglu.described import META
from piste.registry.cache import TRUST_SECONDS
from support.registry import SUPER_KEY, document, path_of
from support.schemas import entity, uri

TEXT, WHOLE = {"type": "string", "maxLength": 3}, {"type": "integer"}
NOT_FOUND = 404, {"message": "The schema is not found"}


def refusal(answer):
    status, body = answer
    return status, body["message"]


def superseding(version, *superseded):
    return document(version, **{"$supersedes": superseded})


def test_a_published_schema_comes_back_in_each_representation(api):
    schema = document(properties={"z": TEXT, "a": {"enum": ["é\0", 1.5]}})
    created = {"message": "Schema created", "updated": False, "location": uri("click")}
    assert api.post(schema) == (201, created | {"status": 201})

    assert json.dumps(api.get(path_of())[1]) == json.dumps(schema)
    assert api.get(f"{path_of()}/?repr=URI") == (200, uri("click"))
    _, meta = api.get(f"{path_of()}?repr=meta")
    assert [*meta] == ["self", "metadata", "type", "properties"]
    assert meta["metadata"]["isPublic"] is False
    assert api.get(f"{path_of()}?metadata=1") == (200, meta)
    assert api.get(f"{path_of()}?repr=yaml")[0] == 400
    assert api.get(path_of("1-0-1")) == NOT_FOUND
    assert "Cannot parse version part '1-x'" in refusal(api.get(path_of("1-x")))[1]


def test_numbers_keep_every_digit(api):
    digits = "0.12345678901234567890123"
    api.send("PUT", path_of(), f'{{"maximum": {digits}, "minimum": {-(2**80)}}}'.encode())
    stored = json.loads(api.send("GET", path_of()).data, parse_float=Decimal)
    assert (stored["maximum"], stored["minimum"]) == (Decimal(digits), -(2**80))


def test_lists_narrow_by_vendor_name_and_model(api):
    assert api.get("/schemas") == (200, [])
    schemas = [document(name="view"), document(), document("2-0-0"), document(vendor="org.other")]
    api.publish(*schemas)
    assert api.get("/schemas?repr=canonical") == (200, schemas)
    assert len(api.get("/schemas/com.acme")[1]) == 3
    assert api.get("/schemas/com.acme/click")[1] == [uri("click"), uri("click", "2-0-0")]
    assert api.get("/schemas/com.acme/click/jsonschema/2")[1] == [uri("click", "2-0-0")]
    assert refusal(api.get("/schemas/com")) == (404, "No schemas available")


def test_put_supplies_missing_labels_and_refuses_wrong_ones(api):
    assert api.call("PUT", path_of(), {"type": "object", "properties": {}})[0] == 201
    assert api.get(path_of()) == (200, document())
    status, answer = api.call("PUT", path_of("2-0-0"), document("3-0-0"))
    assert status == 400
    assert answer["uriSchemaKey"] == uri("click", "2-0-0")
    assert answer["payloadSchemaKey"] == uri("click", "3-0-0")


def test_invalid_schemas_are_refused_and_not_stored(api):
    for keywords, pointer in (
        ({"type": 12345}, "/type"),
        ({"properties": {"a": {"minimum": 2, "maximum": 1}}}, "/properties/a"),
        ({"properties": {"a": {"pattern": "("}}}, "/properties/a/pattern"),
        ({"properties": {"a": {"$ref": "#/definitions/b"}}}, "/properties/a/$ref"),
        ({"properties": {"a": {"$ref": f"{api.url}/b"}}}, "/properties/a/$ref"),
        ({"$schema": "http://json-schema.org/draft-04/schema#"}, "/"),
    ):
        status, answer = api.post(document() | keywords)
        assert status == 400
        assert [it["pointer"] for it in answer["report"] if it["level"] == "ERROR"] == [pointer]
    assert api.post(document(type=12345), "force=true")[0] == 400
    assert refusal(api.post({"$schema": META})) == (400, "Cannot decode JSON schema")
    assert api.get("/schemas") == (200, [])


def test_versions_are_immutable_and_leave_no_gaps(api):
    api.publish(document())
    assert refusal(api.post(document())) == (409, "Schema already exists")
    for version, needed in (("1-0-2", "1-0-1"), ("1-2-0", "1-1-0"), ("3-0-0", "2-0-0")):
        status, answer = api.post(document(version))
        assert (status, answer["hint"]) == (409, f"Publish {needed} first.")
    api.publish(document("1-1-0"))
    assert refusal(api.post(document("1-0-1"))) == (409, "The schema version is not sequential")
    assert (
        "previous versions are private"
        in api.post(document("2-0-0"), "isPublic=true")[1]["message"]
    )
    assert api.call("DELETE", path_of())[0] == 405


def test_a_change_of_type_needs_a_new_model_or_the_override(api):
    # 1-0-1 drops the field, so only the merged column still remembers its type.
    api.publish(document("1-0-0", {"id": TEXT}), document("1-0-1", {"x": TEXT}), document("2-0-0"))
    for version in ("1-0-2", "1-1-0"):
        status, answer = api.post(document(version, {"id": WHOLE}))
        assert (status, answer["field"], answer["publishAs"]) == (409, "$.id", "3-0-0")
        assert "$.id changes from string to int64" in answer["message"]
        assert "3-0-0" in answer["message"]
    api.publish(document("3-0-0", {"id": WHOLE}))
    api.publish(document("1-0-2", {"id": WHOLE}), query="force=true")
    api.publish(document("1-0-3", {"id": TEXT}))


def test_superseding_collapses_chains_and_never_goes_down(api):
    def successors():
        return [it.get("$supersededBy") for it in api.get("/schemas?repr=canonical")[1]]

    api.publish(document(**{"$supersededBy": "9-0-0"}))
    assert successors() == [None]
    assert "$supersededBy" not in api.get(path_of())[1]
    assert "do not exist" in refusal(api.post(superseding("1-0-1", "1-0-5")))[1]
    api.publish(superseding("1-0-1", "1-0-0"), superseding("2-0-0", "1-0-1"))
    assert "must be below" in refusal(api.post(superseding("1-0-2", "2-0-0")))[1]
    api.publish(superseding("1-0-2", "1-0-0"))
    assert successors() == ["2-0-0", "2-0-0", None, None]
    assert api.get(path_of())[1]["$supersededBy"] == "2-0-0"


def test_patches_and_deletes_when_allowed(start, database):
    api = start(database=database, patchesAllowed=True)
    api.publish(document(), superseding("1-0-1", "1-0-0"))
    assert "title" not in api.get(path_of())[1]
    status, answer = api.post(document(title="patched"))
    assert (status, answer["message"], answer["updated"]) == (200, "Schema updated", True)
    assert api.get(path_of())[1] == document(title="patched") | {"$supersededBy": "1-0-1"}
    assert api.get("/schemas")[1] == [uri("click"), uri("click", "1-0-1")]

    assert api.call("DELETE", path_of("1-0-1"), key=api.keys("com.acme")[1])[0] == 401
    assert refusal(api.call("DELETE", path_of("1-0-1"))) == (200, "Schema deleted")
    assert api.get(path_of("1-0-1")) == NOT_FOUND
    assert "$supersededBy" not in api.get(path_of())[1]


def test_a_key_stays_within_its_vendor(api):
    api.publish(*(document(vendor=vendor) for vendor in ("com.acme.web", "com.acmex", "com")))
    api.publish(document(vendor="org.open"), query="isPublic=true")
    read, write = api.keys("com.acme")
    own, public = uri("click", vendor="com.acme.web"), uri("click", vendor="org.open")

    for key in (read, write.upper()):
        assert api.get("/schemas", key)[1] == [own, public]
        assert api.get(path_of(vendor="com.acmex"))[0] == 200
        assert api.get(path_of(vendor="com.acmex"), key) == NOT_FOUND
        assert api.post(document("2-0-0", vendor="com.acmex"), key=key)[0] == 403
        assert api.call("POST", "/auth/keygen", {"vendorPrefix": "com.acme"}, key)[0] == 403
        assert api.call("DELETE", f"/auth/keygen?key={read}", key=key)[0] == 403
        assert api.get("/meta/server", key)[1]["schemaCount"] == 1
    for key in (None, str(uuid4())):
        assert api.get("/schemas", key)[1] == [public]
        assert api.post(document(), key=key)[0] == 403
    assert api.post(document(), key=read)[0] == 403
    assert api.post(document(), key=write)[0] == 201
    assert refusal(api.get("/schemas", "secret")) == (400, "Invalid UUID for ApiKey")


def test_only_a_star_makes_a_key_for_every_vendor(api):
    for prefix in ("", " ", "com.acme.*", "com.", None):
        assert api.call("POST", "/auth/keygen", {"vendorPrefix": prefix})[0] == 400
    assert api.post(document(), key=api.keys("*")[1])[0] == 201


def test_a_revoked_key_stops_at_once_here_and_soon_on_other_servers(api, start, database):
    other = start(database=database)
    api.publish(document())
    read, write = api.keys("com.acme")
    assert api.get(path_of(), read)[0] == other.get(path_of(), read)[0] == 200

    assert api.call("DELETE", f"/auth/keygen?key={read}")[0] == 200
    assert api.get(path_of(), read) == NOT_FOUND
    time.sleep(TRUST_SECONDS)
    assert other.get(path_of(), write)[0] == 200
    assert other.get(path_of(), read) == NOT_FOUND
    assert api.call("DELETE", f"/auth/keygen?key={SUPER_KEY}")[0] == 400


def test_of_racing_publishes_exactly_one_wins(api, start, database):
    servers = [api, start(database=database)] * 2
    together = Barrier(len(servers))

    def race(version, number):
        together.wait()
        return servers[number].post(document(version, title=str(number)))[0]

    with ThreadPoolExecutor(len(servers)) as pool:
        for version in (f"1-0-{addition}" for addition in range(10)):
            statuses = [*pool.map(race, [version] * 4, range(4))]
            assert sorted(statuses) == [201, 409, 409, 409]
            assert api.get(path_of(version))[1]["title"] == str(statuses.index(201))


def test_drafts_are_saved_unchecked_and_kept_apart(api):
    path, (stranger, _) = "/drafts/com.acme/click/jsonschema/0", api.keys("org.other")
    assert api.call("PUT", path, {}, None)[0] == 403
    assert api.call("PUT", path, {"type": 1})[0] == 201
    assert api.get("/drafts", stranger) == (200, [])
    assert api.call("PUT", f"{path}?isPublic=true", {"type": 2})[0] == 200

    status, draft = api.get(path)
    assert (status, draft["body"], draft["schemaMap"]["version"]) == (200, {"type": 2}, 0)
    assert api.get("/drafts", None) == (200, [draft])
    assert api.get(path, stranger) == NOT_FOUND
    assert api.get("/schemas") == (200, [])


def test_validation_routes(api):
    schema = document(properties={"id": TEXT | {"description": "x"}}, description="x")
    for path in (
        "/validation/validate/schema/jsonschema",
        "/schemas/validate/a/b/jsonschema/1-0-0",
    ):
        valid = f"The schema provided is a valid self-describing {uri('click')} schema"
        assert api.call("POST", path, schema) == (200, {"message": valid})
        status, answer = api.call("POST", path, document())
        assert (status, answer["report"][0]["level"]) == (200, "INFO")
    assert api.call("POST", "/validation/validate/schema/avro", schema)[0] == 400

    def check(data, key=...):
        return api.call("POST", "/validation/validate/instance", entity(uri("click"), data), key)

    api.publish(schema)
    assert refusal(check({"id": "abc"})) == (200, f"Instance is valid {uri('click')}")
    assert check({"id": "abcd"})[1]["report"][0]["keyword"] == "maxLength"
    assert check({}, key=None) == NOT_FOUND
    assert api.call("POST", "/validation/validate/instance", {"data": 1})[0] == 400


def test_meta_routes(api, database):
    assert api.send("GET", "/meta/health").data == api.send("GET", "/meta/health/db").data == b"OK"
    _, server = api.get("/meta/server")
    assert server["database"] == ("postgres" if database else "sqlite")
    assert server["authInfo"] == {
        "vendor": "*",
        "schema": "CREATE_VENDOR",
        "key": ["CREATE", "DELETE"],
    }
    assert refusal(api.get("/debug")) == (404, "The endpoint does not exist")


def test_a_name_has_one_visibility_in_all_formats(api):
    api.publish(document())
    assert api.call("PUT", "/schemas/com.acme/click/avro/1-0-0?isPublic=true", {})[0] == 409
