"""Enriches stored requests, or loads the result, in a process whose peak memory is its own.

The baseline is the least that any reader of the same events must do: decode their JSON and base64
with the standard library. The two take turns, batch by batch, from cold caches.
"""

import base64
import json
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from piste.model import payload as thrift
from piste.runtime.child import relax_garbage_collection
from piste.runtime.options import Options, UpSettings
from piste.runtime.stages.enrich import build_enricher

_BATCH_BYTES = 4 << 20  # As the stage reads them.
_BATCHES_TO_A_COMMIT = 2


class Measured(NamedTuple):
    cpu_seconds: float
    decoding_seconds: float
    good: int
    bad: int
    megabytes: float


def write_batches(folder: Path, records: Iterable[bytes]) -> None:
    for number, batch in enumerate(_batches(iter(records))):
        (folder / f"{number:06}.raw").write_bytes(pickle.dumps(batch))


def _batches(records: Iterator[bytes]) -> Iterator[list[bytes]]:
    for first in records:
        batch, size = [first], len(first)
        while size < _BATCH_BYTES and (record := next(records, None)):
            batch.append(record)
            size += len(record)
        yield batch


def enrich(options: Options, files: list[Path]) -> Measured:
    enricher = build_enricher(options)
    relax_garbage_collection()
    ours = floor = good = bad = 0
    for file in files:
        records = pickle.loads(file.read_bytes())
        seconds, outcomes = _timed(list, enricher.enrich(records))
        ours, floor = ours + seconds, floor + _timed(_decode, [*map(thrift.decode, records)])[0]
        lines, rows = ([record for ok, record in outcomes if ok is it] for it in (True, False))
        good, bad = good + len(lines), bad + len(rows)
        file.with_suffix(".enriched").write_bytes(pickle.dumps((lines, rows)))
    return Measured(ours, floor, good, bad, _peak_megabytes())


def load(options: Options, files: list[Path]) -> Measured:
    from piste.lake.loader import Loader
    from piste.lake.location import Lake

    loader = Loader(Lake.of(options.data), options.resolver(), timedelta(days=7))
    relax_garbage_collection()
    ours = floor = good = bad = 0
    for start in range(0, len(files), _BATCHES_TO_A_COMMIT):
        lines, rows = [], []
        for file in files[start : start + _BATCHES_TO_A_COMMIT]:
            some = pickle.loads(file.with_suffix(".enriched").read_bytes())
            lines, rows = lines + some[0], rows + some[1]
            floor += _timed(_decode, [*map(thrift.decode, pickle.loads(file.read_bytes()))])[0]
        seconds, new = _timed(loader.load_events, lines)
        ours, good = ours + seconds, good + new
        seconds, new = _timed(loader.load_failures, rows) if rows else (0, 0)
        ours, bad = ours + seconds, bad + new
    return Measured(ours, floor, good, bad, _peak_megabytes())


def _timed(function: Callable[[Any], Any], argument: object) -> tuple[float, Any]:
    start = time.process_time()
    result = function(argument)
    return time.process_time() - start, result


def _decode(payloads: list[thrift.Payload]) -> None:
    for it in payloads:
        for event in json.loads(it.body)["data"] if it.body else [dict(parse_qsl(it.querystring))]:
            for name in ("cx", "ue_px"):
                if name in event:
                    json.loads(base64.urlsafe_b64decode(event[name] + "=="))


def _peak_megabytes() -> float:
    # Not getrusage, whose peak carries over from the parent process.
    kilobytes = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kilobytes) * 1024 / 1e6


def main(stage: str, folder: Path) -> Measured:
    enrichments = folder / "enrichments"
    options = Options(
        folder / "data",
        UpSettings(),
        schema_folders=(folder,),
        offline=True,
        enrichments=enrichments if enrichments.exists() else None,
    )
    return {"enrich": enrich, "load": load}[stage](options, sorted(folder.glob("*.raw")))


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], Path(sys.argv[2]))))
