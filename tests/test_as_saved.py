"""Files as Windows, editors and templates leave them. HOCON's own are in test_config."""

import json
from hashlib import md5

import pytest

from piste import config
from piste.enrich.configure import load_enrichments
from piste.errors import PisteError
from piste.iglu.settings import Http
from piste.iglu.sources import Folder
from piste.model.schema_key import SchemaKey
from support.enrichments import configure


def test_a_pasted_url_and_key_lose_their_spaces():
    http = config.parse(Http, {"uri": " http://127.0.0.1/api ", "apikey": "key\r\n"}, "file")
    assert (http.uri, http.apikey.get_secret_value()) == ("http://127.0.0.1/api", "key")


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"uri": "http://127.0.0.1:PORT/api"}, "uri: not a valid URL"),
        ({"uri": "http://[::1/api"}, "uri: not a valid URL"),
        ({"uri": "http://127.0.0.1", "apikey": "a\u200bb"}, "apikey: .* paste it again"),
    ],
)
def test_a_registry_that_could_never_be_asked_stops_start_up(values, complaint):
    with pytest.raises(PisteError, match=complaint):
        config.parse(Http, values, "file")


def test_a_mask_that_notepad_saved_as_txt_is_not_passed_over(tmp_path):
    configure(tmp_path, "anon_ip", file="anon_ip.json.txt", anonOctets=1)
    with pytest.raises(PisteError, match=r"anon_ip\.json\.txt would not be read"):
        load_enrichments(tmp_path)


@pytest.mark.parametrize("file", ["pii.json", "pii.hocon"])
def test_a_salt_that_looks_like_a_number_keeps_its_spelling(tmp_path, file):
    strategy = {"pseudonymize": {"hashFunction": "MD5", "salt": "SALT"}}
    configure(tmp_path, "pii_enrichment_config", file=file, pii=[], strategy=strategy)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace('"SALT"', "1.50"))
    [mask] = load_enrichments(tmp_path)
    assert mask.pseudonym("a") == md5(b"a1.50").hexdigest()


def test_a_schema_with_a_capital_suffix_is_found(tmp_path):
    key = SchemaKey("com.acme", "click", "jsonschema", 1, 0, 0)
    (file := tmp_path / f"{key.path}.JSON").parent.mkdir(parents=True)
    file.write_text(json.dumps({"type": "object"}), "utf-8-sig")
    assert Folder(tmp_path).fetch(key) == {"type": "object"}
