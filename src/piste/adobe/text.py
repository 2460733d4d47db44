"""A feed's bytes to columns of text."""

import codecs
import re
import struct
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from piste.errors import PisteError

BLOCK_BYTES = 4 << 20
_LONGEST_HIT = 32 << 20
_OWN_COLUMNS = ("suite", "delivery", "file_date")
_BACKSLASH = re.compile(rb"\\(?:[\\\t\n]|\r\n)?")
_NOT_A_LOOKUP = re.compile(r'"\d+"\t|"?\d+"?[,;][^\t]*\Z')
_ONLY_NUMBERS = {"hitid_high", "post_visid_high", "event_list", "post_event_list"}
_STAND_INS = {
    b"\\\\": b"\xff\xfe",
    b"\\\t": b"\xff\t",
    b"\\\n": b"\xff\n",
    b"\\\r\n": b"\r\xff\n",
    b"\r": b"\xff\r",
    b"\\": b"\xff\xfe",
}
_BACKSLASHES = bytes.maketrans(b"\xfe\xff", b"\\\\")
_PIECE_BYTES = 4 << 10


def decode(data: bytes, encoding: str) -> str:
    """A header, manifest or lookup, with plain newlines however it was saved."""
    text = _as_utf_8(data, encoding).decode().removeprefix("\ufeff")
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def _as_utf_8(data: bytes, encoding: str) -> bytes:
    """Adobe mixes ISO-8859-1 with UTF-8, even within one file."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise PisteError("it is UTF-16 text. Use the file as Adobe sent it, or save it as UTF-8.")
    text = data.decode(encoding, "surrogateescape")
    while True:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            stray = text[error.start]  # U+DC00 and the byte.
            text = text.replace(stray, chr(ord(stray) & 0xFF))


def safe_name(name: str) -> str:
    name = re.sub(r"[^a-z0-9_]+", "_", name.strip().lower()).strip("_")[:120]
    return f"_{name}" if name[:1].isdigit() else name


def column_names(header: str | Sequence[str]) -> list[str]:
    """Names that any warehouse takes, each different."""
    if isinstance(header, str):
        header = re.sub(r"(?m)^\s*\n|\n\s*\Z", "", header).strip("\ufeff\r\n ")  # Empty rows.
        if "\t" in re.sub(r"(^|[,\n])\s*", "", header):  # Other tabs only indent a list.
            header = re.split(r"\t|\s*\n\s*", header)
        else:
            header = re.split(r"\s*[,;\n]\s*", header.removesuffix(","))
    taken = dict.fromkeys(_OWN_COLUMNS)
    for position, given in enumerate(header, 1):
        name = stem = safe_name(given) or f"column_{position}"
        copies = 1
        while name in taken:
            name = f"{stem}_{(copies := copies + 1)}"
        taken[name] = None
    return list(taken)[len(_OWN_COLUMNS) :]


def blocks(stream: IO[bytes], size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Runs of whole rows."""
    rest = b""
    while data := stream.read(size):
        data = rest + data
        end = data.rfind(b"\n")
        while end >= 0 and _is_escaped(data, end):
            end = data.rfind(b"\n", 0, end)
        if end >= 0:
            yield data[: end + 1]
        if len(rest := data[end + 1 :]) > _LONGEST_HIT:
            raise PisteError("a row is over 32 MB long. Check that this is a data feed.")
    if rest:
        yield rest


def without_header(blocks: Iterator[bytes], names: Sequence[str]) -> Iterator[bytes]:
    """People put the columns' names above the hits for other tools, and may join such files."""
    first = next(blocks, b"")
    line, blocks = first.partition(b"\n")[0], chain([first], blocks)
    if line.strip() and column_names(line.decode(errors="replace")) == list(names):
        bare = re.escape(line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r"))
        header = re.compile(rb"(?m)^(%b)?%b\r?$\n?" % (codecs.BOM_UTF8, bare))
        blocks = (header.sub(b"", block) for block in blocks)
    return filter(None, blocks)


def refuse_if_resaved(hits: pa.Table) -> None:
    """A spreadsheet quotes a list, and rounds a long id to `1.84467E+19`."""
    for name in _ONLY_NUMBERS.intersection(hits.column_names):
        if pc.any(pc.match_substring_regex(hits[name], r'^"|^\d[.,]\d+E\+')).as_py():
            raise PisteError(
                f"a spreadsheet or CSV writer has changed {name}. Use the file as Adobe sent it."
            )


def _is_escaped(data: bytes, newline: int) -> bool:
    start = end = newline - (data[newline - 1 : newline] == b"\r")
    while start and data[start - 1] == 0x5C:
        start -= 1
    return (end - start) % 2 == 1


def first_row_width(block: bytes) -> int:
    return _BACKSLASH.sub(b"", block).partition(b"\n")[0].count(b"\t") + 1


class WrongWidthError(Exception):
    def __init__(self, row: int, fields: int) -> None:
        self.row, self.fields = row, fields


class Parser:
    """Parses blocks, from any thread, leaving out the columns in which a block has no value.

    Most of a feed's columns are always empty. So only those seen in use are converted, and a count
    of bytes proves that the others held nothing.
    """

    def __init__(self, names: Sequence[str], encoding: str) -> None:
        self._names = list(names)
        self._encoding = encoding
        self._in_use: frozenset[str] = frozenset()

    def parse(self, block: bytes) -> pa.Table:
        data, escapes = self._for_arrow(block)
        if in_use := self._in_use:
            rows = self._read(data, [name for name in self._names if name in in_use])
            values = sum(_text_bytes(chunk) for column in rows.columns for chunk in column.chunks)
            if values + escapes + len(rows) * len(self._names) == len(data):
                return rows
        rows = self._read(data, self._names)
        found = {name for name in self._names if rows[name].null_count < len(rows)}
        self._in_use = in_use = self._in_use | found
        return rows.select([name for name in self._names if name in in_use] or self._names[:1])

    def _for_arrow(self, block: bytes) -> tuple[bytes, int]:
        """UTF-8 with Arrow's escapes, and how many there are."""
        if block.endswith(b"\r\n") and all(
            _is_escaped(block, bare.start()) for bare in re.finditer(rb"\n(?<!\r\n)", block)
        ):
            block = block.replace(b"\r\n", b"\n")  # Saved on Windows.
        lines, pieces = BytesIO(block), []
        # In pieces, because most need nothing, and these tests are far quicker than the cure.
        while piece := lines.read(_PIECE_BYTES) + lines.readline():
            pieces.append(piece if piece.isascii() else _as_utf_8(piece, self._encoding))
        odd = [at for at, piece in enumerate(pieces) if b"\\" in piece or b"\r" in piece]
        mended, escapes = _with_arrows_escapes([pieces[at] for at in odd])
        for at, piece in zip(odd, mended, strict=True):
            pieces[at] = piece
        if not block.endswith(b"\n"):
            pieces.append(b"\n")
        return b"".join(pieces), escapes

    def _read(self, data: bytes, wanted: list[str]) -> pa.Table:
        try:
            return csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=self._names
                ),
                csv.ParseOptions(delimiter="\t", quote_char=False, escape_char="\\"),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    include_columns=wanted,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            # Arrow's message quotes the row, which may hold personal data.
            if match := re.search(r"Row #(\d+): Expected \d+ columns, got (\d+)", str(error)):
                raise WrongWidthError(int(match[1]), int(match[2])) from None
            raise


def _with_arrows_escapes(pieces: list[bytes]) -> tuple[list[bytes], int]:
    """Arrow drops a backslash before any character, and Adobe only before a separator or another.

    Bytes that UTF-8 never uses stand in: FF for an escape, and FE for an escaped backslash.
    """
    texts = pa.array(pieces, pa.binary())
    for written, meant in _STAND_INS.items():  # In Arrow, so that other threads run meanwhile.
        texts = pc.replace_substring(texts, written, meant)
    marked = texts.to_pylist()
    return [it.translate(_BACKSLASHES) for it in marked], sum(it.count(0xFF) for it in marked)


def _text_bytes(column: pa.StringArray) -> int:
    """The last offset of an unsliced array."""
    return int(struct.unpack_from("i", column.buffers()[1], 4 * len(column))[0])


def lookup_rows(block: bytes, encoding: str) -> pa.Table:
    """`id`, `name` and any `extra` fields. Unlike hits, rows may differ in width."""
    text = decode(block, encoding)
    if _NOT_A_LOOKUP.match(text):
        raise PisteError(
            "it was saved as CSV, with commas, semicolons or quoted ids. "
            "Use Adobe's own file, or leave it out with input.lookups.load."
        )
    hidden = {"\\\\": "\1", "\\\t": "\2", "\\\n": "\3"} if "\\" in text else {}
    for escape, stand_in in hidden.items():
        text = text.replace(escape, stand_in)
    lines = pc.split_pattern(pa.array([text], pa.string()), "\n").values
    fields = pc.split_pattern(lines.filter(pc.match_substring_regex(lines, r"\S")), "\t")
    values = fields.values
    for escape, stand_in in hidden.items():
        values = pc.replace_substring(values, stand_in, escape[1])
    fields = pa.ListArray.from_arrays(fields.offsets, values)
    pairs = pc.list_slice(fields, 0, 2, return_fixed_size_list=True)
    ids, names = pc.list_element(pairs, 0), pc.list_element(pairs, 1)
    return pa.table({"id": ids, "name": names, "extra": pc.list_slice(fields, 2)})
