import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["apikey"]))
        schema = self.server.schemas.get(self.path)
        self.send_response(self.server.status or (404 if schema is None else 200))
        self.end_headers()
        self.wfile.write(schema if isinstance(schema, bytes) else json.dumps(schema).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    """A static registry on loopback: `schemas` by path, and the `requests` that it got."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas, server.requests, server.status = {}, [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
