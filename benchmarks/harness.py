"""What the benchmarks share: processes under test, the load on them, and what they use."""

import re
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any, NamedTuple, Self

import psutil

CONNECTIONS = 256


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def timed(*command: object, **options: Any) -> Usage:
    """Run a command to its end. Time and memory include the processes that it starts."""
    start, spent = time.perf_counter(), _children_cpu()
    with subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, **options) as process:
        with Peak(process.pid) as peak:
            process.wait()
        seconds = time.perf_counter() - start
    assert process.returncode == 0, f"{command} failed"
    return Usage(seconds, _children_cpu() - spent, peak.megabytes)


def best_of(rounds: int, *runs: Callable[[], Any]) -> Iterator[Any]:
    """Each run's least result. In turns, so that a noisy moment or a cold file falls on all."""
    return map(min, zip(*([run() for run in runs] for _ in range(rounds)), strict=True))


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Peak:
    """Samples the summed resident memory of a process and its descendants."""

    def __init__(self, pid: int | None = None) -> None:
        self.megabytes = 0.0
        self._root, self._done = psutil.Process(pid), Event()
        self._sampler = Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def _sample(self) -> None:
        pause = 0.01
        while not self._done.wait(pause):
            with suppress(psutil.NoSuchProcess):
                tree = (self._root, *self._root.children(recursive=True))
                now = sum(process.memory_info().rss for process in tree) / 1e6
                self.megabytes = max(self.megabytes, now)
            # Often for short commands, and cheaply for long ones.
            pause = min(pause * 1.2, 0.25)


def cpu_seconds(pid: int) -> float:
    """What a running process and its descendants have used so far, ended ones included."""
    root = psutil.Process(pid)
    return sum(sum(part.cpu_times()[:4]) for part in (root, *root.children(recursive=True)))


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
