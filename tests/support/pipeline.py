import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import urllib3

import piste

PISTE = (sys.executable, "-m", "piste")
ANY_PORTS = ("--port", "0", "--admin-port", "0")


def run_piste(*arguments, **options):
    command = [*PISTE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} seconds"
        time.sleep(0.1)
    return result


class Pipeline:
    """A running `piste up`, in a process group of its own. Later arguments override the ports."""

    def __init__(self, data, *arguments, command=None):
        self.data = data
        self.log = data.with_name(f"{data.name}.log")
        command = command or [*PISTE, "up", "--offline", "--data", data, *ANY_PORTS, *arguments]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*map(str, command)],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self.banner = "".join(self.process.stdout.readline() for _ in range(6))
        assert "Piste is up" in self.banner, self.log.read_text()
        self.collector, self.admin = re.findall(r"http://[\d.:]+", self.banner)[:2]
        self.link = re.search(r"Console +(\S+)", self.banner)[1]
        self.http = urllib3.PoolManager(retries=False, timeout=30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.process.stdout.close()

    def request(self, method, target, **options):
        return self.http.request(method, self.collector + target, **options)

    def sql(self, query):
        return piste.connect(self.data).sql(query).fetchall()

    def wait_for_rows(self, count, table="events"):
        wait_until(lambda: self.sql(f"SELECT count(*) FROM {table}")[0][0] >= count)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stages(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if "spawn_main" in " ".join(child.cmdline())]

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(90)

    def kill(self):
        if self.process.poll() is None:
            for process in [psutil.Process(self.process.pid), *self.descendants()]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
