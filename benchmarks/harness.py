"""What the benchmarks share: servers under test, and the load on them."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

Row = tuple[str, str, str]
"""What was measured, the figure, and its target."""

CONNECTIONS = 256


@contextmanager
def server(*arguments: object) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Run a Python module that prints its URL, and stop it afterwards."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            urls = (re.search(r"http://[\d.:]+", line) for line in process.stdout)
            yield process, next(filter(None, urls))[0]
        finally:
            process.terminate()


def requests_per_second(url: str, requests: Sequence[bytes], seconds: int, scratch: Path) -> float:
    """Send raw HTTP requests in rotation, from one thread. Every answer must be a success."""
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk. Install it with your package manager.")
    (scratch / "requests").write_bytes(b"".join(request + b"\1" for request in requests))
    script = Path(__file__).with_name("rotate.lua")
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script]
    command = ["wrk", *options, url, "--", scratch / "requests"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])


def raw_request(method: str, target: str, headers: dict[str, str], body: bytes = b"") -> bytes:
    sized = {"Host": "127.0.0.1", **headers} | ({"Content-Length": str(len(body))} if body else {})
    lines = [f"{method} {target} HTTP/1.1", *map(": ".join, sized.items()), "", ""]
    return "\r\n".join(lines).encode() + body
