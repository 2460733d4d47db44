import signal
import subprocess
import sys
from pathlib import Path

from support.adobe import LOOKUPS, deliver, hits, pack, tsv
from support.docs import blocks, shell

PAGE = "docs/adobe.md"


def test_the_manual(site, tmp_path):
    deliver(site.source, hits(10))
    programs = Path(sys.executable).parent
    assert "Purchase" in shell(blocks(PAGE, "sh")[0], tmp_path, programs)

    (tmp_path / "web.conf").write_text(blocks(PAGE, "hocon")[0])
    (tmp_path / "drop").mkdir()
    data = tsv(hits(3), ["hitid_high", "hitid_low", "date_time", "post_pagename"])
    archive = pack("tar.gz", {"hit_data.tsv": data, **LOOKUPS})
    (tmp_path / "drop/acmeshopweb_20180801.tar.gz").write_bytes(archive)
    assert "loaded 3 hits" in shell(blocks(PAGE, "sh")[1], tmp_path, programs)

    script = [sys.executable, "-c", blocks(PAGE, "python")[0]]
    assert b"unchanged 10" in subprocess.check_output(script, cwd=tmp_path)


def test_inspect_shows_gaps_and_dates_choose_what_loads(site):
    for day in ("01", "04", "05"):
        deliver(site.source, hits(3), f"shop_2018-08-{day}", "parts.tsv.gz", lookups={})
    (site.source / "01-shop_2018-08-05.tsv.gz").write_bytes(b"spoilt")

    shown = site.run("inspect", "feeds").stdout
    assert "shop_2018-08-04: suite shop, 2018-08-04, parts: 3, columns: 30, ready" in shown
    assert "Gap: shop has nothing from 2018-08-02 to 2018-08-03" in shown
    assert not site.data.exists()

    result = site.run("load", "feeds", "--from", "2018-08-02", "--to", "2018-08-05", "--no-events")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "1 loaded, 1 failed.")
    assert "01-shop_2018-08-05.tsv.gz: its size is 6 bytes" in result.stderr


def test_watch_loads_what_arrives(site):
    deliver(site.source, hits(3))
    options = ["--data", site.data, "--watch", "--every", "0.1", "--no-events"]
    command = [sys.executable, "-m", "piste", "adobe", "load", site.source, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert "loaded 3 hits" in watcher.stdout.readline()
            deliver(site.source, hits(5), "shop_2018-08-02")
            assert "shop_2018-08-02: loaded 5 hits" in watcher.stdout.readline()
        finally:
            watcher.send_signal(signal.SIGTERM)
