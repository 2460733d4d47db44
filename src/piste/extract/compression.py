"""A file's bytes, whatever it was compressed with, up to the last one that can be read."""

import bz2
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from isal import igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Their file classes would do, but drop what they have read when they meet the end of a cut file.
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    rb"\x1f\x8b": partial(igzip_lib.IgzipDecompressor, flag=igzip_lib.DECOMP_GZIP),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.BZ2Decompressor,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.ZstdDecompressor,
    rb"\xfd7zXZ\x00": lzma.LZMADecompressor,
}
_CORRUPT: tuple[Any, ...] = (igzip_lib.IsalError, OSError, zstd.ZstdError, lzma.LZMAError)
_OTHER_FORMATS = {
    rb"PK\x03\x04": "a zip archive: unpack it first",
    rb"(?s).{257}ustar[\x00 ]": "a tar archive: unpack it first",
    rb"\x89LZO": "LZO: convert it to plain lines first",
    rb"PAR1[\x00-\x1f]": "Parquet, not TSV: query it as it is",
    rb"\xff\xfe|\xfe\xff": "UTF-16: save it as UTF-8",
    # One of the three JSON fields, in the first line or the one under a header.
    rb'(.*+\n)?([^\t\n]*+\t){52}(([^\t\n]*+\t){6}|([^\t\n]*+\t){70})?"\{""': (
        "quoted like CSV, as spreadsheets and pandas save it: write it again without quoting"
    ),
}
HEAD_BYTES = 64 << 10
_COMPRESSED_PIECE = 1 << 18


class DamagedFileError(Exception):
    """Nothing further in this file can be read."""


def is_plain(head: bytes) -> bool:
    """Whether a file that begins with these `HEAD_BYTES` can be read from any line."""
    return not any(re.match(magic, head) for magic in _DECOMPRESSORS | _OTHER_FORMATS)


def contents(pieces: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Decompress `pieces` by their first bytes, `size` bytes at most at a time."""
    first = next(pieces, b"")
    pieces = chain([first], pieces)
    for magic, decompressor in _DECOMPRESSORS.items():
        if re.match(magic, first):
            pieces = _decompress(pieces, decompressor, size)
            first = next(pieces, b"")
            pieces = chain([first], pieces)
            break
    for magic, advice in _OTHER_FORMATS.items():
        if re.match(magic, first):
            raise DamagedFileError(f"the file is {advice}")
    return pieces


def _decompress(pieces: Iterator[bytes], create: Callable[[], Any], size: int) -> Iterator[bytes]:
    member = None
    # Each member's end copies the input that follows it, so keep that short.
    step = _COMPRESSED_PIECE
    for data in (piece[at : at + step] for piece in pieces for at in range(0, len(piece), step)):
        while True:
            if member is None:
                if not (data := data.lstrip(b"\0")):  # Padding may follow a member.
                    break
                member = create()
            try:
                output, data = member.decompress(data, size), b""
            except _CORRUPT as error:
                raise DamagedFileError(
                    f"the compressed data is corrupt ({error}), so the rest cannot be read"
                ) from error
            if output:
                yield output
            if member.eof:
                data, member = member.unused_data, None
            elif member.needs_input and len(output) < size:
                break
    if member is not None:
        raise DamagedFileError("the file is cut short: its compressed data has no end")
