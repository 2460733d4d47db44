import json
import subprocess
import sys
from base64 import b64decode

import pytest

from piste.enrich.quarantine import Quarantine
from piste.model import payload as thrift
from support.events import record

RESTARTED = """
import os, re, sys
from pathlib import Path
from piste.enrich.quarantine import Quarantine

def enrich(records):
    for record in records:
        if record.startswith(b"crash"):
            os.kill(os.getpid(), 9)
        if record == b"stall":
            re.match("(a+)+$", "a" * 99 + "!")
        if record == b"hoard":
            bytearray(1 << 32)
        yield True, record

quarantine = Quarantine(enrich, Path(sys.argv[1]), stall_seconds=0.3)
for _, record in list(quarantine.enrich([*map(os.fsencode, sys.argv[2:])])):
    print(record.decode())
"""


@pytest.mark.parametrize("culprits", [["stall"], ["crash", "hoard"]])
def test_a_record_that_ends_the_process_becomes_a_bad_row_and_the_others_pass(tmp_path, culprits):
    command = ["prlimit", f"--data={1 << 30}", sys.executable, "-c", RESTARTED, tmp_path]
    for _ in range(2 + 2 * len(culprits) + 1):
        result = subprocess.run([*command, "first", *culprits, "last"], capture_output=True)

    first, *rows, last = result.stdout.splitlines()
    assert (first, last) == (b"first", b"last")
    assert [b64decode(json.loads(row)["data"]["payload"]).decode() for row in rows] == culprits
    assert [*tmp_path.iterdir()] == []


def test_a_death_now_and_then_blames_no_record_and_costs_no_speed(tmp_path):
    batches = []

    def enrich(records):
        batches.append(records)
        return [(True, record) for record in records]

    for _ in range(5):
        next(Quarantine(enrich, tmp_path).enrich([b"a", b"b"]))  # Dies in the middle.
        assert [*Quarantine(enrich, tmp_path).enrich([b"a", b"b"])] == [(True, b"a"), (True, b"b")]

    assert batches == [[b"a", b"b"]] * 10


def test_a_quarantined_request_keeps_no_credentials(tmp_path):
    request = record(path="/i", headers=["Authorization: Bearer secret", "Accept: */*"])
    for _ in range(5):
        first = next(Quarantine(lambda _: [(True, b"")], tmp_path).enrich([request]))

    kept = thrift.decode(b64decode(json.loads(first[1])["data"]["payload"]))
    assert kept.headers == ["Accept: */*"]
