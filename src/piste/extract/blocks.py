"""Cuts files into blocks of whole lines."""

import re
import sys
from bisect import bisect
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from piste.errors import PisteError
from piste.extract.compression import DamagedFileError, contents
from piste.extract.files import STDIN, Source, size_of
from piste.lake.atomic import OLD_WIDTHS
from piste.model.event import FIELDS

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 32 << 20
_SMALL_BYTES = 32 << 10
_MOST_PARTS = 512
_CUT_TIME = re.compile(rb"\d[\d :-]{0,17}")  # The last field is a time, and this lacks its seconds.

Progress = Callable[[int], None]
"""Told each count of bytes that is read from a file."""


@dataclass
class Block:
    file: str
    data: bytes
    """Lines that each end in a newline, and nothing else."""
    opens_file: bool
    fault: str = ""
    """Why nothing can be read from here on. `data` is then the unfinished line, if any."""
    parts: Sequence["Block"] = ()
    """If it is several small files, each one's first block."""

    @cached_property
    def lines(self) -> list[bytes]:
        return self.data.split(b"\n")[:-1]

    @cached_property
    def has_short_lines(self) -> bool:
        """Shorter than any event, as in the wrong file. Millions at once would fill the memory."""
        return self.data.count(b"\n", 0, _SMALL_BYTES) > _SMALL_BYTES // OLD_WIDTHS[0]

    def place(self, position: int) -> tuple[str, int]:
        """The file of a line, and how many of that file's lines in this block come before it."""
        if not self.parts:
            return self.file, position
        part = bisect(self._starts, position) - 1
        return self.parts[part].file, position - self._starts[part]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(part.data.count(b"\n") for part in self.parts[:-1])]


def read(files: Iterable[Source], progress: Progress | None = None) -> Iterator[Block]:
    for file in files:
        name = "standard input" if file == STDIN else str(file)
        yield from of_text(name, _unpacked(file, progress))


def of_text(name: str, pieces: Iterator[bytes]) -> Iterator[Block]:
    """Take plain text that begins with a line."""
    for block in _blocks(name, pieces):
        yield from _smaller(block) if block.has_short_lines else [block]


def gather(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join small files. Parsing a block has a fixed cost, of about 100 lines."""
    held: list[Block] = []
    size, most = 0, 1  # Few at first, for the reader who wants only the first rows.
    for block in blocks:
        joins = block.opens_file and not block.fault and not block.has_short_lines
        if held and (not joins or len(held) == most or size + len(block.data) > BLOCK_BYTES):
            yield _joined(held)
            held, size, most = [], 0, min(2 * most, _MOST_PARTS)
        if joins and len(block.data) < BLOCK_BYTES:
            held.append(block)
            size += len(block.data)
        else:
            yield block
    if held:
        yield _joined(held)


def _joined(parts: list[Block]) -> Block:
    return Block(parts[0].file, b"".join(part.data for part in parts), True, parts=parts)


def _unpacked(file: Source, progress: Progress | None) -> Iterator[bytes]:
    yield from contents(_pieces(file, progress), BLOCK_BYTES)


def _smaller(block: Block) -> Iterator[Block]:
    start = 0
    while start < len(block.data):
        end = block.data.find(b"\n", start + _SMALL_BYTES) + 1 or len(block.data)
        yield Block(block.file, block.data[start:end], block.opens_file and not start)
        start = end


def _pieces(file: Source, progress: Progress | None) -> Iterator[bytes]:
    for piece in _local_pieces(file) if isinstance(file, Path) else file.pieces(BLOCK_BYTES):
        if progress:
            progress(len(piece))
        yield piece


def _local_pieces(file: Path) -> Iterator[bytes]:
    try:
        with nullcontext(sys.stdin.buffer) if file == STDIN else file.open("rb") as source:
            # Making room for a whole block takes longer than reading a small file.
            size = min(BLOCK_BYTES, (size_of(file) or BLOCK_BYTES) + 1)
            while len(piece := source.read(size)) == size:
                yield piece
                size = _to_line_end(source)
            yield piece
    except OSError as error:
        raise PisteError(f"Cannot read {file}: {error.strerror}. Check the file.") from error


def _to_line_end(source: BinaryIO) -> int:
    """How much to read. A piece that ends with a line becomes a block without being copied."""
    if not source.seekable():
        return BLOCK_BYTES
    start = source.tell()
    source.seek(start + BLOCK_BYTES)
    rest = source.readline(BLOCK_BYTES)
    source.seek(start)
    return BLOCK_BYTES + len(rest)


def _blocks(name: str, pieces: Iterator[bytes]) -> Iterator[Block]:
    held: list[bytes | memoryview] = []
    size, previous, fault = 0, b"", ""
    try:
        for piece in pieces:
            size += len(piece)
            if size >= BLOCK_BYTES and (end := piece.rfind(b"\n") + 1):
                whole = end == size
                data = _tidy(piece if whole else b"".join([*held, memoryview(piece)[:end]]))
                yield Block(name, data, opens_file=not previous)
                held, size, previous = [piece[end:]], len(piece) - end, data
            else:
                held.append(piece)
            if size > MAX_LINE_BYTES:
                raise DamagedFileError(f"there is no line break in {MAX_LINE_BYTES >> 20} MiB")
    except DamagedFileError as error:
        fault = str(error)

    data, newline, tail = b"".join(held).rpartition(b"\n")
    data += newline
    if tail and not fault:
        if _looks_cut(tail, data or previous):
            fault = "the file is cut short in this line (if it is whole, end it with a line break)"
        else:
            data += tail + b"\n"
    if data:
        yield Block(name, _tidy(data), opens_file=not previous)
    if fault:
        yield Block(name, tail[:BLOCK_BYTES], not previous and not data, fault)


def _tidy(data: bytes) -> bytes:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
    if BOM_UTF8[0] in data:  # Files that were joined have their marks in the middle.
        data = data.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n")
    return data


def _looks_cut(last: bytes, earlier: bytes) -> bool:
    """Whether a line that has no line break would pass for whole, and is not."""
    width = last.count(b"\t") + 1
    if width == len(FIELDS):
        return bool(_CUT_TIME.fullmatch(last.rpartition(b"\t")[2]))
    if width not in OLD_WIDTHS:
        return False
    # It would pass for an old line, but for the lines before it.
    return bool(earlier) and earlier.count(b"\t") == earlier.count(b"\n") * (len(FIELDS) - 1)
