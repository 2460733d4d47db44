"""Writes Arrow batches. Event values come from the open internet, and must stay text."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import StringIO
from itertools import chain, islice
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

Batches = Iterable[pa.RecordBatch]

TABLE_ROWS = 1000
_ROW_GROUP_BYTES = 32 << 20
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_STARTS_A_FORMULA = r"^[=+\-@\t\r]"
# A path is text by default, and geo_location is two numbers.
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?([eE][-+]?\d+)?(,-?\d+(\.\d+)?)?$"
_json = msgspec.json.Encoder(decimal_format="number")


def table(batches: Batches, schema: pa.Schema, out: BinaryIO) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: str | None) -> Text:
        if value is None:
            return Text("NULL", style="dim")
        return Text(_CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], value))

    texts = (_rows(_as_text(column).to_pylist() for column in batch.columns) for batch in batches)
    fetched = list(islice(chain.from_iterable(texts), TABLE_ROWS + 1))
    drawn, on_screen = StringIO(), out.isatty()
    console = Console(file=drawn, force_terminal=on_screen, width=None if on_screen else 1_000_000)
    if sum(len(name) + 3 for name in schema.names) > console.width:
        # Too many columns to stand side by side, as after SELECT *.
        for row in fetched[:TABLE_ROWS]:
            record = Table(box=box.SIMPLE, show_header=False)
            record.add_column(style="bold", overflow="fold")
            record.add_column(overflow="fold")
            for name, value in zip(schema.names, row, strict=True):
                if value is not None:
                    record.add_row(cell(name), cell(value))
            console.print(record)
    else:
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in schema.names:
            grid.add_column(cell(name), overflow="fold")
        for row in fetched[:TABLE_ROWS]:
            grid.add_row(*map(cell, row))
        console.print(grid)
    out.write(drawn.getvalue().encode())
    out.flush()
    if len(fetched) > TABLE_ROWS:
        print(f"Only the first {TABLE_ROWS} rows. Use --format csv for all.", file=sys.stderr)


def csv(batches: Batches, schema: pa.Schema, out: BinaryIO) -> None:
    # Not Arrow's writer, which quotes all text or none.
    header = [pa.array([name]) for name in schema.names]
    for columns in chain([header], (batch.columns for batch in batches)):
        cells = [_csv_cells(column) for column in columns]
        rows = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
        if len(cells) == 1:  # Readers skip a blank line.
            rows = pc.if_else(pc.equal(rows, ""), '""', rows)
        _write_lines(rows, out, "\r\n")


def jsonl(batches: Batches, schema: pa.Schema, out: BinaryIO) -> None:
    names = schema.names
    for batch in batches:
        rows = _rows(_for_json(column).to_pylist() for column in batch.columns)
        out.write(_json.encode_lines([dict(zip(names, row, strict=True)) for row in rows]))


def parquet(batches: Batches, schema: pa.Schema, out: BinaryIO) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(out, schema, compression="zstd") as writer:
        held, size = [], 0
        for batch in batches:
            held.append(batch)
            if (size := size + batch.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held))
                held, size = [], 0
        if held:
            writer.write_table(pa.Table.from_batches(held))


def lines(batches: Batches, _: pa.Schema, out: BinaryIO) -> None:
    """The one column's texts, as they are."""
    for batch in batches:
        _write_lines(batch.column(0), out, "\n")


WRITERS: dict[str, Callable[[Batches, pa.Schema, BinaryIO], None]] = {
    writer.__name__: writer for writer in (table, csv, jsonl, parquet)
}


def _rows(columns: Iterable[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    return zip(*columns, strict=True)


def _write_lines(texts: pa.StringArray, out: BinaryIO, ending: str) -> None:
    if len(texts):
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ending)
        out.writelines([joined[0].as_buffer(), ending.encode()])


def _csv_cells(column: pa.Array) -> pa.StringArray:
    text = _as_text(column)
    if column.type == pa.string():
        risky = pc.match_substring_regex(text, _STARTS_A_FORMULA)
        if risky.true_count:
            risky = pc.and_not(risky, pc.match_substring_regex(text, _NEGATIVE_NUMBER))
            text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    special = pc.match_substring_regex(text, r'[",\r\n]')
    if special.true_count:
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text


def _as_text(column: pa.Array) -> pa.StringArray:
    if pa.types.is_timestamp(column.type):
        return _instants(column, "+00")
    if pa.types.is_list(column.type):
        lists = _for_json(column).to_pylist()
        return pa.array([None if v is None else _json.encode(v) for v in lists], pa.string())
    return column.cast(pa.string())


def _for_json(column: pa.Array) -> pa.Array:
    """With times as text: Python has no year 0."""
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring(_instants(column, "Z"), " ", "T")
    if pa.types.is_list(column.type):
        offsets = pa.concat_arrays([column.offsets])  # A mask is refused beside a slice.
        return pa.ListArray.from_arrays(offsets, _for_json(column.values), mask=column.is_null())
    return column


def _instants(column: pa.Array, zone: str) -> pa.StringArray:
    padded = column.cast(pa.timestamp("us")).cast(pa.string())
    return pc.binary_join_element_wise(pc.ascii_rtrim(pc.ascii_rtrim(padded, "0"), "."), zone, "")
