"""The members of a delivered file, as streams. Nothing is ever unpacked to a member's own path."""

import bz2
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from piste.adobe.feed import Packing
from piste.errors import PisteError, TransientError

_DAMAGE: tuple[Any, ...] = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    isal_zlib.error,
    EOFError,
    igzip.BadGzipFile,
    NotImplementedError,
)


class _Limited:
    """Counts what all the members of one file unpack to."""

    def __init__(self, gigabytes: float) -> None:
        self._gigabytes, self._taken = gigabytes, 0

    def over(self, stream: Any) -> IO[bytes]:
        self._stream = stream
        return cast(IO[bytes], self)

    def read(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        self._taken += len(data)
        if self._taken > self._gigabytes * 1e9:
            raise PisteError(
                f"it unpacks to over {self._gigabytes:g} GB. Raise input.maxUnpackedGb."
            )
        return data


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    try:
        yield
    except TransientError:
        raise
    except PisteError as error:
        raise PisteError(f"{name}: {error}") from error
    except _DAMAGE as error:
        raise PisteError(
            f"{name}: it is damaged, or not of the type expected ({error}). Have it sent again."
        ) from error
    except OSError as error:
        raise TransientError(
            f"{name}: {error}. Check the file, the disk and its free space."
        ) from error


def members(
    file: IO[bytes], name: str, packing: Packing, limit: float
) -> Iterator[tuple[str, bool, IO[bytes]]]:
    """Each member's bare name, whether it is in an archive, and its content, to be read in turn."""
    limited = _Limited(limit)
    with ExitStack() as stack:
        stream: Any = file
        magic = _head(stream)
        if packing.compression == "gzip" or (not packing.compression and magic[:2] == b"\x1f\x8b"):
            stream = stack.enter_context(igzip.IGzipFile(fileobj=file))
        elif packing.compression == "bzip2" or (
            not packing.compression and re.match(rb"BZh\d1AY", magic)
        ):
            stream = stack.enter_context(bz2.BZ2File(file))
        elif not magic and Path(name).suffix in (".gz", ".tgz", ".bz2", ".zip", ".tar"):
            raise EOFError("it is empty")
        magic = _head(stream)
        kind = packing.file_type or (
            "zip"
            if magic[:4] in (b"PK\3\4", b"PK\5\6")
            else "tar"
            if magic[257:262] == b"ustar"
            else "text"
        )
        if kind == "text":
            yield re.sub(r"\.(gz|bz2)$", "", name), False, limited.over(stream)
            return
        for path, content in _in_zip(stream) if kind == "zip" else _in_tar(stream, limited):
            bare = re.split(r"[/\\]", path)[-1]
            if bare and not bare.startswith("."):  # macOS adds hidden twins.
                yield bare, True, limited.over(content)


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(512)
    stream.seek(0)
    return head


def _in_zip(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if member.flag_bits & 1:
                raise PisteError("it is encrypted. Unpack it first.")
            with archive.open(member) as content:
                yield member.filename, content


def _in_tar(stream: IO[bytes], limited: _Limited) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content
    rest = limited.over(stream)
    while rest.read(io.DEFAULT_BUFFER_SIZE):  # gzip checks its sum only at the end.
        pass
