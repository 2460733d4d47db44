"""URLs, passwords and endpoints as people really write them."""

import socket
from urllib.parse import unquote, urlsplit

import pytest

from piste.errors import PisteError
from piste.lake.location import Lake
from piste.storage import Folder, buckets
from piste.storage.download import download


@pytest.mark.parametrize("scheme", ["sftp", "http"])
@pytest.mark.parametrize("password", ["hidden:x", "hidden/x", "/hidden", "hidden#x", "hidden@x"])
def test_no_part_of_a_password_is_shown(scheme, password, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        # The user's name is an address too, since a bare slash makes it the host.
        url = f"{scheme}://127.0.0.1:{password}@127.0.0.1:{closed.getsockname()[1]}/file"
        with pytest.raises(PisteError) as caught:
            download(url, tmp_path / "file")

    assert "hidden" not in str(caught.value)


def test_a_bucket_key_with_a_slash_is_refused_unseen():
    with pytest.raises(PisteError, match=r"^The URL is not valid\. Percent-encode"):
        Folder("s3://id:123/hidden@bucket/path")


def test_a_lake_url_with_one_slash_is_not_taken_for_a_folder(tmp_path):
    with pytest.raises(PisteError, match="s3://BUCKET/PATH"):
        Lake.of(tmp_path, "s3:/bucket/lake")


def test_an_endpoint_without_a_scheme_is_not_reached_in_plain_text(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "127.0.0.1:9000")
    options = buckets.delta_options(urlsplit("s3://bucket/lake"))

    assert options["aws_endpoint_url"] == "https://127.0.0.1:9000"
    assert options["allow_http"] == "false"


def test_a_sas_signature_is_a_secret_in_either_spelling(monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", f"?sv=1&{(signature := 'sig=made%2Bup%2Fkey')}")

    assert {signature, unquote(signature)} <= set(buckets.secrets())
