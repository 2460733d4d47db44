"""Where a data folder's lake is. A folder has one lake for life, and remembers it."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from piste import disk
from piste.errors import PisteError, suggestion
from piste.lake.log import LOG_FOLDER, NoTableError
from piste.lake.table import Table
from piste.storage import Folder, buckets

FORMAT = 1
NOTE = "lake.json"
"""The file in which a data folder remembers a lake that is elsewhere."""


@dataclass(frozen=True)
class Lake:
    data: Path
    """The data folder, which holds this machine's key indexes and locks."""
    url: str
    """An absolute path, or a URL without secrets."""

    @classmethod
    def of(cls, data: str | os.PathLike[str], url: str | None = None) -> Self:
        """The folder's lake: at `url`, else where it was before, else inside the folder."""
        folder = Path(data).expanduser().resolve()
        inside, noted = cls(folder, _tidy(str(folder / "lake"))), _noted(folder / NOTE)
        lake = cls(folder, _tidy(url) if url else noted or inside.url)
        if noted and lake.url != noted:
            raise PisteError(
                f"The lake of {data} is at {noted}, not {lake.url}. Leave out --lake or use "
                f"another --data. If you have moved the lake, delete {folder / NOTE} first."
            )
        if not noted and lake != inside and inside.names():
            raise PisteError(
                f"{data} has its own lake, in {inside.url}. Leave out --lake or use another "
                f"--data. To move the lake, stop Piste and move that folder to {lake.url}."
            )
        if noted and not lake.names():
            raise PisteError(
                f"The lake of {data} was at {noted}, and no table is there. Check the mount or "
                f"the store's settings. To start an empty lake, delete {folder / NOTE}."
            )
        return lake

    @classmethod
    def to_read(cls, data: str | os.PathLike[str], url: str | None = None) -> Self:
        """Like `of`, but a reader may name any lake, whichever the folder has."""
        return cls(Path(data).expanduser().resolve(), _tidy(url)) if url else cls.of(data)

    @cached_property
    def folder(self) -> Folder:
        return Folder(self.url)

    @property
    def indexes(self) -> Path:
        return self.data / "indexes"

    def names(self) -> list[str]:
        """Its tables, such as `events`, or `shop/hits` for one in a database."""
        names = []
        for name in self.folder.folders():
            if LOG_FOLDER in (inner := (self.folder / name).folders()):
                names.append(name)
            else:
                nested = (f"{name}/{table}" for table in inner)
                names += (one for one in nested if LOG_FOLDER in (self.folder / one).folders())
        return names

    def table(self, name: str) -> Table:
        """An existing table. `shop.hits` is `shop/hits`."""
        name = name.replace(".", "/")
        if not name or name[0] == "/" or LOG_FOLDER not in (self.folder / name).folders():
            names = [one.replace("/", ".") for one in self.names()]
            cure = suggestion(name, names) if names else "Check --data and --lake."
            raise PisteError(f"There is no table {name.replace('/', '.')} in {self.url}. {cure}")
        return Table(self, name)

    def tables(self) -> Iterator[Table]:
        """Every table, but for one that is being created, or another tool's that is unreadable."""
        for name in self.names():
            with suppress(NoTableError):
                table = Table(self, name)
                if table.log.is_readable or table.log.is_ours:
                    yield table

    def require(self) -> None:
        if not self.names():
            raise PisteError(
                f"There is no lake in {self.url}. Run `piste up` first, or name its data folder."
            )

    def remember(self) -> None:
        """Tie the data folder to this lake, which now has a table."""
        if self.url != _tidy(str(self.data / "lake")) and not (self.data / NOTE).exists():
            with disk.outages(self.data / NOTE):
                disk.write(self.data / NOTE, json.dumps({"format": FORMAT, "url": self.url}))

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Queue behind the data folder's other holders of `name`."""
        with disk.outages(self.indexes):
            disk.make_folder(self.indexes)
            lock = (self.indexes / f"{name.replace('/', '.')}.lock").open("a")
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _tidy(url: str) -> str:
    # With a slash missing, a bucket's URL would pass for a folder, which a container loses.
    if "://" not in url and not url.startswith(tuple(f"{s}:/" for s in buckets.SCHEMES)):
        return str(Path(url).expanduser().resolve())
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in buckets.SCHEMES and parts.netloc and not parts.fragment
        is_plain = is_plain and ":" not in parts.netloc  # A key with a slash hides its @.
    except ValueError:
        is_plain = False
    if (
        not is_plain
        or buckets.has_options(parts)
        or (parts.scheme[0] == "a" and not parts.username)
    ):
        raise PisteError(
            "The lake must be a folder, s3://BUCKET/PATH, gs://BUCKET/PATH or "
            "abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH. Put keys and the endpoint in the "
            "cloud's usual environment variables, not in the URL."
        )
    return parts.geturl().rstrip("/")


def _noted(path: Path) -> str | None:
    try:
        note = json.loads(path.read_bytes())
        disk.check_format(path, note["format"], FORMAT)
        return _tidy(note["url"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise PisteError(f"Cannot read {path}: {error}. Delete it and give --lake.") from error
