"""How an embedded stream packs records into one row.

A chunk is a MessagePack array. Since format 2, a large one is a marker, its count of records and
that array in Zstandard: SQLite writes each byte twice, which costs more than compressing it.
"""

import sys
from collections.abc import Iterator, Sequence

import msgspec

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 5

_FULL_BYTES = 1 << 20
_WORTH_COMPRESSING_BYTES = 32 << 10  # Two of SQLite's pages.
_COMPRESSED = b"\xc1"  # The one byte that MessagePack never starts with.
_COUNT_BYTES = {0xDC: 2, 0xDD: 4, _COMPRESSED[0]: 4}
_LEVEL = 1

_decode = msgspec.msgpack.Decoder(list[bytes]).decode


def cut(records: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    start = size = 0
    for end, record in enumerate(records, 1):
        size += len(record)
        if size >= _FULL_BYTES or end == len(records):
            yield records[start:end]
            start, size = end, 0


def pack(records: Sequence[bytes]) -> bytes:
    array = msgspec.msgpack.encode(records)
    if len(array) < _WORTH_COMPRESSING_BYTES:
        return array
    return _COMPRESSED + len(records).to_bytes(4) + zstd.compress(array, _LEVEL)


def unpack(chunk: bytes) -> list[bytes]:
    return _decode(zstd.decompress(chunk[HEAD_BYTES:]) if chunk[:1] == _COMPRESSED else chunk)


def count(head: bytes) -> int:
    """A chunk's records, from its first `HEAD_BYTES`."""
    size = _COUNT_BYTES.get(head[0])
    return int.from_bytes(head[1 : 1 + size]) if size else head[0] & 0x0F
