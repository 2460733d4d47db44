"""The one place that opens URLs. No message shows a URL's password or options."""

import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from piste.errors import PisteError, TransientError

_BUCKETS = ("s3", "gs", "abfs", "abfss")
_COPY_BYTES = 8 << 20


class Entry(NamedTuple):
    path: str
    """From the folder, with forward slashes."""
    size: int
    modified: int
    """Epoch nanoseconds."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Folder:
    def __init__(self, location: str) -> None:
        """`location` may also be one file, which is then all that the folder lists."""
        self.shown, self.is_local = location, "://" not in location
        self._secrets: list[str] = []
        self._failures: tuple[type[Exception], ...] = (OSError, pa.ArrowException)
        if self.is_local:
            self._files, self._root = (
                fs.LocalFileSystem(),
                str(Path(location).expanduser().resolve()),
            )
        else:
            self._connect(location)
        self._root = self._target = self._root.rstrip("/") or "/"

    @property
    def name(self) -> str:
        return posixpath.basename(self._root)

    def entries(self) -> list[Entry]:
        """Every file, in subfolders too."""
        with self._outages():
            target = self._files.get_file_info(self._target)
            if target.type == fs.FileType.NotFound:
                raise PisteError(f"{self.shown} does not exist. Check the path.")
            if target.is_file:
                found, self._root = [target], posixpath.dirname(self._target)
            else:
                found = self._files.get_file_info(fs.FileSelector(self._root, recursive=True))
        return sorted(
            Entry(posixpath.relpath(file.path, self._root), file.size, file.mtime_ns or 0)
            for file in found
            if file.is_file
        )

    @contextmanager
    def local(self, entry: Entry, scratch: Path) -> Iterator[Path]:
        """The file itself, or a copy in `scratch` that lasts as long as the block."""
        path = posixpath.join(self._root, entry.path)
        if self.is_local:
            yield Path(path)
            return
        copy = scratch / "download"
        with self._outages(), self._files.open_input_file(path) as source, copy.open("wb") as sink:
            shutil.copyfileobj(source, sink, _COPY_BYTES)
        yield copy
        copy.unlink()

    def write(self, path: str, content: IO[bytes]) -> None:
        path = posixpath.join(self._root, path)
        with self._outages():
            if self._files.type_name not in ("s3", "gcs", "abfs"):
                self._files.create_dir(posixpath.dirname(path))
            with self._files.open_output_stream(path, compression=None) as sink:
                shutil.copyfileobj(content, sink, _COPY_BYTES)

    def holds(self, other: "Folder", within: str = "") -> bool:
        """Whether `other` lies in this folder, or in its subfolder `within`."""
        return f"{other._address}/".startswith(posixpath.join(self._address, within, ""))

    @property
    def _address(self) -> str:
        return self._target if self.is_local else self.shown.rstrip("/")

    def _connect(self, location: str) -> None:
        try:
            url = urlsplit(location)
            port = url.port
        except ValueError:
            raise PisteError("The URL is not valid. Percent-encode any password in it.") from None
        self.shown = re.sub(r":[^:/]*@", "@", f"{url.scheme}://{url.netloc}") + url.path
        self._secrets = [
            text for text in (url.password, unquote(url.password or ""), url.query) if text
        ]
        if url.scheme in _BUCKETS:
            with self._outages():
                self._files, self._root = fs.FileSystem.from_uri(location)
        elif url.scheme == "sftp":
            from piste.storage import sftp

            self._failures += sftp.FAILURES
            with self._outages():
                self._files, self._root = sftp.connect(url, port or 22), unquote(url.path)
        else:
            raise PisteError(
                f"Cannot open {self.shown}. Use a folder, or an s3, gs, abfss or sftp URL."
            )

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            cause = str(error) or type(error).__name__
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            raise TransientError(
                f"Cannot use {self.shown}: {cause.rstrip('.')}. Check the address and your access."
            ) from None
