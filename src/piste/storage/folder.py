"""The one place that opens URLs. No message shows a URL's password or options."""

import posixpath
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self
from urllib.parse import SplitResult, urlsplit

import pyarrow as pa
from pyarrow import fs

from piste import disk
from piste.errors import PisteError
from piste.storage import buckets
from piste.storage.connection import Connection, Remote
from piste.threads import map_ahead

_BUCKETS = ("s3", "gcs", "abfs")
_SMALL_REQUESTS_AT_ONCE = 8
_READS_AT_ONCE = 4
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


def split(location: str) -> SplitResult:
    """Refuses a URL whose password holds a bare / ? or #, and so would pass for its address."""
    with suppress(ValueError):
        url = urlsplit(location)
        is_cut = url.netloc.endswith(":") or (
            url.port is not None and url.scheme in buckets.SCHEMES
        )
        if not is_cut:
            return url
    raise PisteError("The URL is not valid. Percent-encode any password in it.")


class Folder:
    def __init__(self, location: str) -> None:
        """`location` may also be one file, which is then all that the folder lists."""
        self.shown, self.is_local = location, "://" not in location
        self._location = location
        if self.is_local:
            self._connection, root = Connection(), str(Path(location).expanduser().resolve())
        else:
            self._connection = remote = Remote(split(location))
            self.shown, root = remote.shown, remote.root
        self.filesystem = self._connection.files
        """For Arrow's own readers, with `path`."""
        self._root = self._target = root.rstrip("/") or "/"

    def __reduce__(self) -> tuple[object, ...]:
        """Another process connects by itself, so keys from the environment do not travel."""
        place = {name: vars(self)[name] for name in ("shown", "_root", "_target")}
        return type(self), (self._location,), place

    @property
    def name(self) -> str:
        return posixpath.basename(self._root)

    @property
    def address(self) -> str:
        """The same however a path was spelled, and without secrets."""
        return self._target if self.is_local else self.shown.rstrip("/")

    def path(self, relative: str = "") -> str:
        return posixpath.join(self._root, relative) if relative else self._root

    def __truediv__(self, name: str) -> Self:
        """A subfolder, on the same connection."""
        child = object.__new__(type(self))
        vars(child).update(vars(self))
        child.shown = posixpath.join(self.shown, name)
        child._root = child._target = self.path(name)
        return child

    def folders(self) -> list[str]:
        """The names of its subfolders. None if it does not exist."""
        if self.filesystem.type_name == "gcs":
            with self.outages():
                found = buckets.gcs_children(urlsplit(self.shown))
        else:
            found = self._list(recursive=False)
        return sorted(one.base_name for one in found if not one.is_file)

    def files(self, *, recursive: bool = True) -> list[Entry]:
        """Like `entries`, for a folder that may not exist yet."""
        start = len(self._root.rstrip("/")) + 1
        try:
            return sorted(
                Entry(file.path[start:], file.size, file.mtime_ns or 0)
                for file in self._list(recursive=recursive)
                if file.is_file
            )
        except UnicodeDecodeError as error:
            name = error.object.decode(errors="backslashreplace")
            raise PisteError(f"The name of {name} is not UTF-8. Rename the file.") from None

    def entries(self) -> list[Entry]:
        """Every file, in subfolders too."""
        with self.outages(pa.ArrowException):
            target = self.filesystem.get_file_info(self._target)
            if target.type == fs.FileType.NotFound:
                raise PisteError(f"{self.shown} does not exist. Check the path.")
            if target.is_file:
                self._root = posixpath.dirname(self._target)
                return [Entry(target.base_name, target.size, target.mtime_ns or 0)]
        return self.files()

    def modified(self, paths: Iterable[str]) -> list[int | None]:
        """Each file's `Entry.modified`, or None if there is no such file."""
        with self.outages(), ThreadPoolExecutor(self._at_once) as pool:
            found = pool.map(self.filesystem.get_file_info, map(self.path, paths))
            return [file.mtime_ns if file.is_file else None for file in found]

    def read(self, path: str) -> bytes | None:
        """A small file's content, or None if there is no such file."""
        with self.outages(), suppress(FileNotFoundError):
            file = self.filesystem.open_input_stream(self.path(path), compression=None)
            with file:
                return bytes(file.read())
        return None

    @contextmanager
    def open(self, path: str) -> Iterator[pa.NativeFile]:
        """A seekable file, of which only what is read is fetched."""
        with self.outages(), self.filesystem.open_input_file(self.path(path)) as file:
            yield file

    def pieces(self, entry: Entry, size: int) -> Iterator[bytes]:
        """A file from start to end, with the next few pieces already on their way."""
        ahead = _READS_AT_ONCE if self.filesystem.type_name in _BUCKETS else 1
        with self.open(entry.path) as file, ThreadPoolExecutor(ahead) as pool:
            end = file.size()
            starts = range(0, end, size)
            yield from map_ahead(
                pool, lambda start: file.read_at(min(size, end - start), start), starts, ahead + 1
            )

    @contextmanager
    def create(self, path: str) -> Iterator[pa.NativeFile]:
        """A new file, which is durable after the block, and gone if the block fails."""
        full = self.path(path)
        with self.outages():
            if self.is_local:
                disk.make_folder(Path(full).parent)
            elif self.filesystem.type_name not in _BUCKETS:
                self.filesystem.create_dir(posixpath.dirname(full))
            try:
                with self.filesystem.open_output_stream(full, compression=None) as sink:
                    yield sink
            except BaseException:
                with suppress(*self._connection.failures):
                    self.filesystem.delete_file(full)
                raise
            if self.is_local:
                disk.sync(Path(full), Path(full).parent)

    def delete(self, paths: Iterable[str]) -> None:
        """Files that are gone already are no error."""

        def delete_one(path: str) -> None:
            with suppress(FileNotFoundError):
                self.filesystem.delete_file(self.path(path))

        with self.outages(), ThreadPoolExecutor(self._at_once) as pool:
            list(pool.map(delete_one, paths))

    @contextmanager
    def local(self, entry: Entry, scratch: Path) -> Iterator[Path]:
        """The file itself, or a copy in `scratch` that lasts as long as the block."""
        if self.is_local:
            yield Path(self.path(entry.path))
            return
        download = scratch / "download"
        with self.open(entry.path) as source, download.open("wb") as sink:
            shutil.copyfileobj(source, sink, _COPY_BYTES)
        yield download
        download.unlink()

    def write(self, path: str, content: IO[bytes]) -> None:
        with self.create(path) as sink:
            shutil.copyfileobj(content, sink, _COPY_BYTES)

    def holds(self, other: "Folder", within: str = "") -> bool:
        """Whether `other` lies in this folder, or in its subfolder `within`."""
        return f"{other.address}/".startswith(posixpath.join(self.address, within, ""))

    def outages(self, *others: type[Exception]) -> AbstractContextManager[None]:
        """Turn the store's errors, and `others`, into one that shows no secret."""
        return self._connection.outages(self.shown, *others)

    @property
    def _at_once(self) -> int:
        return 1 if self.is_local else _SMALL_REQUESTS_AT_ONCE

    def _list(self, *, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self._root, allow_not_found=True, recursive=recursive)
        with self.outages(pa.ArrowException):
            return list(self.filesystem.get_file_info(selector))
