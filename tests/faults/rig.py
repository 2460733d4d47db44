"""A pipeline on a small disk, its registry and its trackers, and the checks on them."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random

import psutil
import pyarrow as pa

import piste
from faults.tracker import Tracker
from piste.runtime.status import status
from piste.streams import ledger
from support.pipeline import Pipeline, wait_until
from support.registry import Api
from support.shop import write_registry
from support.stages import RESOLVER, Stage
from support.stages import status as http_status

PATIENCE = 240

_MISPLACED = """
    WITH landed AS (
        SELECT event_id, count(*) AS copies, bool_and(loaded) AS loaded FROM (
            SELECT event_id, true AS loaded FROM events
            UNION ALL SELECT event_id, false FROM failures WHERE resolved_at IS NULL)
        GROUP BY 1)
    SELECT count(*) FILTER (copies IS NULL) AS lost,
           count(*) FILTER (copies > 1) AS doubled,
           count(*) FILTER (is_valid IS NULL) AS invented,
           count(*) FILTER (is_valid != loaded) AS in_the_wrong_table
    FROM ledger FULL JOIN landed USING (event_id)"""


def misplaced(data, acknowledged):
    with piste.connect(data) as lake:
        found = lake.register("ledger", pa.table(acknowledged)).sql(_MISPLACED)
        return {name: n for name, n in zip(found.columns, found.fetchall()[0], strict=True) if n}


class Rig(ExitStack):
    def __init__(self, folder, seed, disk_bytes):
        super().__init__()
        self.folder, self.random, self.figures = folder, Random(seed), Counter()
        self.disk, self.controls = folder / "disk", folder / "controls"
        self.data, self.log = self.disk / "data", folder / "pipeline.log"
        self._seed, self._disk_bytes = seed, disk_bytes

    def set_up(self):
        self.disk.mkdir()
        self.controls.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={self._disk_bytes}", "faults", self.disk]
        self.has_own_disk = subprocess.run(mount, capture_output=True).returncode == 0
        if self.has_own_disk:
            self.callback(subprocess.run, ["umount", "--lazy", self.disk], check=True)
        with _any_port() as one, _any_port() as other:
            self._port, registry_port = one.getsockname()[1], other.getsockname()[1]
        self._set_up_registry(registry_port)
        self.start()
        self.callback(self.kill_all)
        self.tracker = Tracker(self.pipeline.collector, self._seed)
        self.callback(self.tracker.close)

    def start(self, settings=""):
        """As an init system would, after `piste up` has died or the machine has booted."""
        (self.folder / "piste.conf").write_text(settings)
        command = [
            *("env", f"FAULT_CONTROLS={self.controls}", "PISTE_LOG_FORMAT=json", sys.executable),
            *("-P", Path(__file__).with_name("wired.py"), "up", "--data", self.data),
            *("--port", self._port, "--admin-port", 0, "--config", self.folder / "piste.conf"),
            *("--workers", 2, "--offline", "--resolver", self.folder / "resolver.json"),
        ]
        # Named so that its log is not on the disk that fills.
        self.pipeline = Pipeline(self.log.with_suffix(""), command=command)

    def start_registry(self):
        self.registry.start()
        self._await_registry()

    def kill(self, stage):
        def killed():
            with suppress(ValueError, psutil.NoSuchProcess):
                pid = int((self.controls / f"{stage}.pid").read_text())
                for process in self.pipeline.descendants():
                    if process.pid == pid and process.status() != psutil.STATUS_ZOMBIE:
                        process.kill()
                        return True
            return False

        wait_until(killed, PATIENCE)

    def kill_all(self):
        with self.pipeline:
            if self.pipeline.process.poll() is None:
                os.killpg(self.pipeline.process.pid, signal.SIGKILL)
        wait_until(lambda: not self._survivors(), PATIENCE)

    def progress(self, stage):
        if stage == "collector":
            return self.tracker.acknowledged
        stream = self.data / "streams" / ("raw.sqlite" if stage == "enrich" else "enriched.sqlite")
        return ledger.read(stream, stage, after=None).position

    def is_drained(self):
        streams = (("raw", "enrich"), ("enriched", "loader"), ("bad", "loader"))
        return not any(
            ledger.read(self.data / f"streams/{name}.sqlite", group, after=None).lag.records
            for name, group in streams
        )

    def open_outages(self):
        with piste.connect(self.data) as lake:
            query = "SELECT count(*) FROM failures WHERE outage AND resolved_at IS NULL"
            return lake.sql(query).fetchall()[0][0]

    def check_accounts(self):
        accounts = status(self.data).accounts
        assert accounts.adds_up, accounts
        assert accounts.events_in.total == accounts.events_out.total, accounts
        assert accounts.events_in.imported == 0, accounts
        self.figures["times the accounts added up"] += 1
        return accounts

    def check_ledger(self):
        """Wait, touching nothing, and then find each acknowledged event once, where it belongs."""
        wait_until(lambda: self.tracker.is_done and self.is_drained(), PATIENCE)
        # Enrich remembers an outage for some seconds after its end, and those events replay too.
        wait_until(lambda: not self.open_outages() or time.sleep(1), 2 * PATIENCE)
        wrong = misplaced(self.data, self.tracker.ledger)
        assert not wrong, wrong
        self.figures["checks of the whole ledger"] += 1
        return self.check_accounts()

    def check_log(self):
        lines = [json.loads(line) for line in self.log.read_text().splitlines()]
        assert not [line for line in lines if "exception" in line]
        assert set(re.findall(r"exit code was (-?\d+)", self.log.read_text())) <= {"-9"}
        return len(lines)

    def _survivors(self):
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                is_ours = os.getpgid(process.pid) == self.pipeline.process.pid
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    return True
        return False

    def _set_up_registry(self, port):
        self._api = Api(f"http://127.0.0.1:{port}")
        settings = f'repoServer.port = {port}, superApiKey = "{self._api.key}"'
        (self.folder / "registry.conf").write_text(settings)
        self.registry = self.enter_context(
            Stage(self.folder, "registry", "registry", "--config", "registry.conf")
        )
        self._await_registry()
        files = write_registry(self.folder / "shop").glob("schemas/*/*/*/*")
        self._api.publish(*(json.loads(file.read_text()) for file in files), query="isPublic=true")
        connection = {"http": {"uri": f"{self._api.url}/api"}}
        own = {"name": "shop", "priority": 0, "vendorPrefixes": ["com.example"]}
        resolver = RESOLVER | {"data": {"repositories": [own | {"connection": connection}]}}
        (self.folder / "resolver.json").write_text(json.dumps(resolver))

    def _await_registry(self):
        wait_until(lambda: http_status(f"{self._api.url}/api/meta/health") == 200, PATIENCE)


def _any_port():
    return socket.create_server(("127.0.0.1", 0))
