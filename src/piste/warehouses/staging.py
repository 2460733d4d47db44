"""Turns rows into Parquet files of a bounded size, one at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from piste.errors import TransientError

FILE_BYTES = 128 << 20


def stage(batches: Iterable[pa.Table], send: Callable[[IO[bytes], int], None]) -> None:
    """`send` gets each file and its size. The files have no name, so a kill leaves none behind."""
    remaining = filter(len, batches)
    for first in remaining:
        try:
            with TemporaryFile("r+b") as file:  # Google's client refuses a file whose mode has a w.
                _fill(file, first.schema, chain([first], remaining))
                size = file.tell()
                file.seek(0)
                send(file, size)
        except OSError as error:
            raise TransientError(
                f"Cannot write a temporary file: {error}. Free some space, or set TMPDIR."
            ) from error


def _fill(file: IO[bytes], schema: pa.Schema, batches: Iterator[pa.Table]) -> None:
    # BigQuery asks for pages under 1 MiB in wide tables.
    options = {"data_page_size": 512 << 10, "write_statistics": False, "store_schema": False}
    with pq.ParquetWriter(file, schema, compression="snappy", **options) as writer:
        for rows in batches:
            writer.write_table(rows)
            if file.tell() >= FILE_BYTES:
                return
