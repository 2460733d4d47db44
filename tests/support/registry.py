import asyncio
import json
import re
import subprocess
import threading

import urllib3

from piste import config
from piste.iglu.described import META, self_of
from piste.model.schema_key import SchemaKey
from piste.registry.service import Registry
from piste.registry.settings import RegistrySettings
from piste.serving.sockets import listen, url_of
from support.pipeline import PISTE
from support.schemas import uri

SUPER_KEY = "5e1f0c9a-7b3d-4e2a-9c64-0d8f1a2b3c4d"


def document(version="1-0-0", properties=None, *, name="click", vendor="com.acme", **keywords):
    labels = {"$schema": META, "self": self_of(SchemaKey.parse(uri(name, version, vendor)))}
    return labels | {"type": "object", "properties": properties or {}} | keywords


def path_of(version="1-0-0", name="click", vendor="com.acme"):
    return f"/schemas/{vendor}/{name}/jsonschema/{version}"


class Api:
    """A client that sends the super key unless it is given another, or None."""

    def __init__(self, url, key=SUPER_KEY):
        self.url, self.key = url, key
        self.http = urllib3.PoolManager(retries=False, timeout=30, maxsize=8)

    def send(self, method, path, body=None, key=...):
        key = self.key if key is ... else key
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body)
        headers = {"apikey": key} if key else {}
        return self.http.request(method, f"{self.url}/api{path}", body=body, headers=headers)

    def call(self, method, path, body=None, key=...):
        response = self.send(method, path, body, key)
        return response.status, response.json()

    def get(self, path, key=...):
        return self.call("GET", path, key=key)

    def post(self, schema, query="", key=...):
        return self.call("POST", f"/schemas?{query}", schema, key)

    def publish(self, *schemas, query=""):
        for schema in schemas:
            status, answer = self.post(schema, query)
            assert status == 201, answer

    def keys(self, vendor):
        status, keys = self.call("POST", "/auth/keygen", {"vendorPrefix": vendor})
        assert status == 200
        return keys["read"], keys["write"]


class InThread(Api):
    """A registry in this process."""

    def __init__(self, data, **values):
        settings = config.parse(RegistrySettings, {"preTerminationPeriod": 0, **values}, "test")
        listener, self._stop = listen("127.0.0.1", 0, "port"), threading.Event()
        super().__init__(url_of(listener))
        running = Registry(settings, data, SUPER_KEY).serve(listener, self._stop)
        self._thread = threading.Thread(target=asyncio.run, args=(running,))
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()
        self.http.clear()


class InProcess(Api):
    """A running `piste registry`."""

    def __init__(self, folder, hocon=""):
        file = folder / "iglu.hocon"
        file.write_text(f'superApiKey = "{SUPER_KEY}"\nrepoServer.port = 0\n{hocon}')
        command = [*PISTE, "registry", "--config", file, "--data", folder / "data"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        super().__init__(re.search(r"http://[\d.:]+", self.process.stdout.readline())[0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
