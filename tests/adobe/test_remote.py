"""Every layout again, from servers on loopback."""

import asyncio
import os
import threading

import asyncssh
import boto3
import pytest
from moto.server import ThreadedMotoServer

from piste.errors import PisteError
from support.adobe import LAYOUTS, deliver, hits, totals

PASSWORD = "made-up-password"


@pytest.fixture
def made(site, monkeypatch, tmp_path):
    for name in [
        name
        for name in os.environ
        if name.startswith(("AWS_", "SSH_")) or name.lower().endswith("_proxy")
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    made = []
    for n, layout in enumerate(LAYOUTS, 1):
        made += (own := hits(20, f"2018-08-0{n}", seed=n))
        deliver(site.source, own, f"shop_2018-08-0{n}", layout, parts=2)
    return made


@pytest.fixture
def s3(made):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def sftp(site, made):
    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == ("adobe", PASSWORD)

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[key],
            sftp_factory=lambda channel: asyncssh.SFTPServer(
                channel, chroot=bytes(site.source.parent)
            ),
        )

    key, loop = asyncssh.generate_private_key("ssh-ed25519"), asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.get_port(), key
    loop.call_soon_threadsafe(server.close)


def check(site, made, url, copies):
    outputs = {"events": False, "raw": {"location": copies}}
    outcomes = site.load(url, outputs=outputs)
    assert [(one.state, one.notes) for one in outcomes] == [("loaded", [])] * len(LAYOUTS)
    assert site.totals() == totals(made)
    assert sorted(site.sql("SELECT post_evar1 FROM adobe_hits")) == sorted(
        (hit["post_evar1"],) for hit in made
    )
    assert {one.state for one in site.load(copies, outputs={"events": False})} == {"unchanged"}


def test_s3(site, made, s3):
    keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": PASSWORD}
    client = boto3.client("s3", "us-east-1", endpoint_url=f"http://{s3}", **keys)
    client.create_bucket(Bucket="feeds")
    for path in site.source.iterdir():
        client.put_object(Bucket="feeds", Key=f"in/{path.name}", Body=path.read_bytes())
    url = f"s3://made-up:{PASSWORD}@feeds/{{}}?endpoint_override={s3}&scheme=http&region=us-east-1"

    check(site, made, url.format("in"), url.format("copies"))
    with pytest.raises(PisteError, match="s3://made-up@feeds/typo does not exist"):
        site.load(url.format("typo"))


def test_sftp_checks_the_host_key(site, made, sftp, tmp_path):
    port, key = sftp
    known = tmp_path / "known_hosts"
    url = f"sftp://adobe:{PASSWORD}@127.0.0.1:{port}/{{}}?known_hosts={known}"

    def trust(key):
        known.write_bytes(f"[127.0.0.1]:{port} ".encode() + key.export_public_key())

    for _ in ("unknown", "changed"):
        with pytest.raises(PisteError, match="The host key of"):
            site.load(url.format("feeds"))
        trust(asyncssh.generate_private_key("ssh-ed25519"))
    trust(key)
    with pytest.raises(PisteError, match="Permission denied") as refusal:
        site.load(url.format("feeds").replace(PASSWORD, "wrong-secret"))
    assert "wrong-secret" not in str(refusal.value)

    check(site, made, url.format("feeds"), url.format("copies"))
