"""Snowplow's bad-row files. Their rows become failures, and are then replayed like any other."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from piste.extract import blocks
from piste.extract.files import Source
from piste.lake import failures, sql
from piste.lake.failures import MISSHAPEN
from piste.lake.loader import Loader
from piste.model import jsontext
from piste.recovery.attempt import Failure
from piste.recovery.choice import Choice
from piste.recovery.replay import batches
from piste.recovery.report import Report

_BAD_ROWS = "iglu:com.snowplowanalytics.snowplow.badrows/"
_BATCH_BYTES = 16 << 20


def chosen_rows(files: Iterable[Source], choice: Choice, report: Report) -> Iterator[list[Failure]]:
    """The rows that `choice` takes, as `failures` would hold them."""
    with sql.open_duckdb() as connection:
        for records in _records(files, report):
            ids, described = failures.describe(records)
            rows = failures.failure_rows(described).append_column("failure_id", pa.array(ids))
            connection.register("failures", rows)
            yield from batches(connection, choice.condition())


def store(chosen: Iterable[list[Failure]], loader: Loader, ids: Path) -> None:
    """Add the rows that `failures` lacks, and list every row's id in the file `ids`."""
    with ids.open("w") as listing:
        for batch in chosen:
            rows = (failures.read_bad_row(failure.bad_row) for failure in batch)
            loader.load_failures([*map(jsontext.encode, rows)])
            listing.writelines(f"{failure.failure_id}\n" for failure in batch)


def listed(lake: DuckDBPyConnection, ids: Path) -> Iterator[list[Failure]]:
    """The open failures among those that `store` listed."""
    # The join must hold the ids and never the payloads, and may spill beside the list.
    lake.execute(
        f"""SET disabled_optimizers = 'build_side_probe_side'; SET memory_limit = '1GB';
        SET temp_directory = {sql.text(str(ids.parent))}"""
    )
    file = f"read_csv({sql.text(glob.escape(str(ids)))}, columns = {{id: VARCHAR}}, header = false)"
    if ids.stat().st_size:
        yield from batches(lake, f"{Choice().condition()} AND failure_id IN (FROM {file})")


def _records(files: Iterable[Source], report: Report) -> Iterator[list[bytes]]:
    records: list[bytes] = []
    size = number = 0
    faults: dict[str, str] = {}
    for block in blocks.read(files):
        number = 0 if block.opens_file else number
        if block.fault:
            faults.setdefault(block.file, f"line {number + 1}: {block.fault}")
            continue
        for line in block.lines:
            number += 1
            try:
                records += [_current_form(line)] if line.strip() else []
            except MISSHAPEN as error:
                faults.setdefault(block.file, f"line {number}: {_fault(error)}")
        if (size := size + len(block.data)) >= _BATCH_BYTES and records:
            report.rows_read += len(records)
            yield records
            records, size = [], 0
    report.rows_read += len(records)
    report.faults += (f"{file}, {fault}" for file, fault in faults.items())
    if records:
        yield records


def _fault(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8 (save the file as UTF-8)"
    return "not a self-describing bad row (each line must be one whole JSON object)"


def _current_form(line: bytes) -> bytes:
    """Unwrap a row that Snowplow's own recovery gave up on, and list 1-0-0's parameters."""
    line.decode()  # Or the letters of another encoding would be lost.
    row = read = jsontext.decode(line, deep=True)
    while row["schema"].startswith(f"{_BAD_ROWS}recovery_error/"):
        row = row["data"]["payload"]
    if not row["schema"].startswith(_BAD_ROWS):
        raise ValueError(row["schema"])
    payload = row["data"].get("payload")
    raw = payload.get("raw", {}) if isinstance(payload, dict) else {}
    if isinstance(raw.get("parameters"), dict):
        raw["parameters"] = [{"name": k, "value": v} for k, v in raw["parameters"].items()]
        row["schema"] = row["schema"].replace("/1-0-0", "/2-0-0")
    elif row is read:
        return line
    return jsontext.encode(row)
