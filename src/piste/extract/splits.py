"""Divides files among processes: by byte range if they are plain, and small ones in groups."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from pathlib import Path

import pyarrow as pa

from piste.errors import PisteError
from piste.extract import blocks, compression, files
from piste.extract.blocks import BLOCK_BYTES, Block
from piste.storage import Folder

SPLIT_BYTES = 128 << 20  # As for Spark's own files. Each task has a cost besides its parsing.
_OPENING_BYTES = 256 << 10  # About what could be read in the time that opening a file takes.
_PEEK_BYTES = 64 << 10


@dataclass(frozen=True)
class Split:
    """A whole file, or those of its lines that begin in the `size` bytes from `start`."""

    name: str
    file: files.Source
    size: int
    start: int = 0
    is_whole: bool = True

    def blocks(self) -> Iterator[Block]:
        """Its first line counts as line 1."""
        if self.is_whole:
            return (replace(block, file=self.name) for block in blocks.read([self.file]))
        return blocks.of_text(self.name, self._pieces(self.start, self.start + self.size))

    def lines_before(self) -> int:
        """This reads the file from its beginning."""
        return sum(piece.count(b"\n") for piece in self._pieces(0, self.start))

    def _pieces(self, start: int, end: int) -> Iterator[bytes]:
        with _open(self.file) as file:
            start, end = _next_line(file, start), _next_line(file, end)
            while start < end:
                # A piece that ends with a line becomes a block without being copied.
                stop = min(end, _next_line(file, start + BLOCK_BYTES, _PEEK_BYTES))
                yield file.read_at(stop - start, start)
                start = stop


def even_size(sources: list[files.Source], cores: int) -> int:
    """A size of share that gives each core as many, since the last to finish sets the pace."""
    total = (files.total_size(sources) or 0) + len(sources) * _OPENING_BYTES
    rounds = ceil(total / (SPLIT_BYTES * cores))
    return max(BLOCK_BYTES, ceil(total / (rounds * cores)))


def divide(sources: Iterable[files.Source], size: int) -> list[list[Split]]:
    """Shares of about `size` stored bytes, in the order of the files. A range is a share alone."""
    shares: list[list[Split]] = []
    room = 0
    for source in sources:
        if (length := files.total_size([source])) is None:
            raise PisteError(f"{source} is a pipe, which only one process can read. Name files.")
        name, file = str(source), source.resolve() if isinstance(source, Path) else source
        if length > size and _is_plain(source):
            count = ceil(length / size)
            edges = pairwise(length * number // count for number in range(count + 1))
            shares += ([Split(name, file, end - start, start, False)] for start, end in edges)
            room = 0
            continue
        if length > room or room <= 0:
            shares.append([])
            room = size
        shares[-1].append(Split(name, file, length))
        room -= length + _OPENING_BYTES
    return shares


def _open(file: files.Source) -> AbstractContextManager[pa.NativeFile]:
    if isinstance(file, Path):
        return Folder(str(file)).open("")
    return file.folder.open(file.entry.path)


def _is_plain(file: files.Source) -> bool:
    with _open(file) as opened:
        return compression.is_plain(opened.read(compression.HEAD_BYTES))


def _next_line(file: pa.NativeFile, position: int, within: int | None = None) -> int:
    """Where the first line at or after `position` begins, or where the search for it ended."""
    if position == 0:
        return 0
    last = int(file.size() if within is None else min(file.size(), position + within))
    for at in range(position - 1, last, _PEEK_BYTES):
        if (found := int(file.read_at(_PEEK_BYTES, at).find(b"\n"))) >= 0:
            return at + found + 1
    return last
