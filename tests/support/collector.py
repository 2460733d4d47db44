"""A collector in a thread, on streams in memory."""

import asyncio
import json
import socket
import subprocess
from contextlib import contextmanager
from http.client import HTTPResponse
from threading import Event, Thread

from piste import config
from piste.collector import https, service
from piste.collector.settings import CollectorSettings
from piste.errors import TransientError
from piste.model import payload as thrift
from piste.serving.sockets import listen

ID = "0b9c1f3e-5a47-4d2b-9e61-7c8d2a4f6b10"


class Memory:
    """A stream whose writes can be held up or made to fail."""

    def __init__(self):
        self.groups, self.keys, self.broken, self.open = [], [], False, Event()
        self.writing = Event()
        self.open.set()

    def append(self, records, keys=None):
        self.writing.set()
        self.open.wait()
        self.probe()
        self.groups.append(records)
        self.keys += keys or [None] * len(records)

    def probe(self):
        if self.broken:
            raise TransientError("The disk is full.")

    @property
    def records(self):
        return [record for group in self.groups for record in group]


class Client:
    def __init__(self, port, secure_port):
        self.port, self.secure_port = port, secure_port
        self.raw, self.bad, self.stop = Memory(), Memory(), Event()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def send(self, line, *headers, content=None):
        """Send a request's bytes just as given, which no HTTP library would."""
        length = [] if content is None else [f"Content-Length: {len(content)}"]
        head = "\r\n".join([f"{line} HTTP/1.1", "Host: collector:80", *headers, *length, "", ""])
        with self.connect() as connection:
            connection.sendall(head.encode(errors="surrogateescape") + (content or b""))
            return read_response(connection, line.split()[0])

    @property
    def payloads(self):
        return [*map(thrift.decode, self.raw.records)]

    @property
    def bad_rows(self):
        return [*map(json.loads, self.bad.records)]


def read_response(connection, method="GET"):
    response = HTTPResponse(connection, method=method)
    response.begin()
    response.content = response.read()
    return response


@contextmanager
def running(**values):
    settings = config.parse(CollectorSettings, {"preTerminationPeriod": 0} | values, "settings")
    listener = listen("127.0.0.1", 0, "port")
    secure = https.listen(settings.ssl, listener) if settings.ssl.enable else None
    client = Client(listener.getsockname()[1], secure and secure.socket.getsockname()[1])
    server = service.run(settings, listener, client.raw, client.bad, client.stop, secure)
    thread = Thread(target=asyncio.run, args=(server,))
    thread.start()
    try:
        yield client
    finally:
        client.raw.open.set()
        client.stop.set()
        thread.join()


def self_signed(folder, password=None):
    """The `ssl` settings for a new certificate for 127.0.0.1, on a free port."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=collector"
        " -addext subjectAltName=IP:127.0.0.1"
    )
    lock = ["-passout", f"pass:{password}"] if password else ["-nodes"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *lock, *files], check=True, capture_output=True)
    return {"enable": True, "port": 0, "certificate": str(certificate), "key": str(key)}
