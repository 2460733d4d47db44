"""A copy of a data folder as a power cut would have left it, taken while it runs.

Writes to the embedded streams are held for a moment, while a snapshot of each stream and table is
pinned. No stage can finish a batch meanwhile, so the pinned state is one that the pipeline
recovers from exactly. The copying comes after, and holds nobody up.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import mkdtemp

from piste import disk
from piste.errors import PisteError
from piste.lake import torn
from piste.lake.location import NOTE, Lake
from piste.lake.log import LOG_FOLDER
from piste.lake.table import Table
from piste.storage import Folder

# What is rebuilt, and what is copied table by table.
_LEFT_OUT = ("indexes", "scratch", "lake", NOTE)
_PASSING = (".lock", ".sqlite-wal", ".sqlite-shm", ".sqlite-journal")
_LOCK_WAIT_SECONDS = 2  # The collector waits for 3 before it answers 503.


def backup(
    destination: str | os.PathLike[str],
    data: str | os.PathLike[str] = "piste-data",
    lake: str | None = None,
) -> Path:
    """Copy a data folder, running or not, to a new folder, with its tables inside that."""
    location = Lake.of(data, lake)
    location.require()
    target = _new_folder(destination, location)
    try:
        disk.make_folder(target.parent)
        draft = Path(mkdtemp(prefix=f"{target.name}.unfinished-", dir=target.parent))
        try:
            _copy(location, draft)
            disk.sync(*draft.rglob("*"), draft)
            draft.rename(target)
            disk.sync(target.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except (OSError, sqlite3.Error) as error:
        raise PisteError(
            f"Cannot back up to {target}: {error}. Check your access and the free space."
        ) from error
    return target


def _new_folder(destination: str | os.PathLike[str], lake: Lake) -> Path:
    if "://" in os.fspath(destination):
        raise PisteError("A backup is a local folder. Make it here, then upload it.")
    target = Path(destination).expanduser().resolve()
    if target.is_relative_to(lake.data) or target.is_relative_to(lake.url):
        raise PisteError(f"{target} is inside what it would copy. Choose a place outside.")
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise PisteError(f"{target} exists. Name a new or empty folder.")
    return target


def _copy(lake: Lake, draft: Path) -> None:
    with ExitStack() as snapshots:
        with lake.turn("adobe"), ExitStack() as locks:  # A delivery spans several tables.
            # Failures before events, so that none is resolved whose event the copy lacks.
            tables = sorted(lake.tables(), key=lambda table: table.layout.name == "events")
            streams = {}
            for path in sorted(lake.data.glob("streams/*.sqlite")):
                locks.enter_context(_connect(path)).execute("BEGIN IMMEDIATE")
                streams[path] = reader = snapshots.enter_context(_connect(path))
                reader.executescript("BEGIN; SELECT count(*) FROM sqlite_schema")
            for table in tables:
                table.refresh()
        copies = Folder(str(draft / "lake"))
        # The logs first: they are the soonest to be cleaned up.
        paths = [_copy_log(table, copies / table.layout.name) for table in tables]
        for path in _files(lake):
            copy = draft / path.relative_to(lake.data)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".sqlite":
                with _connect(copy) as new:
                    (streams.get(path) or snapshots.enter_context(_connect(path))).backup(new)
                shutil.copymode(path, copy)
            else:
                shutil.copy2(path, copy)
    for table, files in zip(tables, paths, strict=True):
        _copy_files(table.folder, copies / table.layout.name, files)


def _copy_log(table: Table, copy: Folder) -> list[str]:
    """Returns the data files, the newest first, since compaction replaces those soonest."""
    files = sorted(table.files(), key=lambda file: -file["modification_time"])
    names = [entry.name for entry in table.log.entries.files(recursive=False)]
    version = table.log.version
    bases = [n for n in torn.versions(torn.CHECKPOINT, names) if n <= version][-1:]
    commits = [f"{n:020}.json" for n in range(max(bases, default=0), version + 1)]
    checkpoints = [f"{n:020}.checkpoint.parquet" for n in bases]
    _copy_files(table.log.entries, copy / LOG_FOLDER, checkpoints + commits)
    return [file["path"] for file in files]


def _copy_files(source: Folder, target: Folder, paths: list[str]) -> None:
    for path in paths:
        with source.open(path) as file:
            target.write(path, file)


def _files(lake: Lake) -> Iterator[Path]:
    for folder, folders, names in os.walk(lake.data, followlinks=True):
        left_out = _LEFT_OUT if folder == str(lake.data) else ()
        folders[:] = [n for n in folders if n not in left_out and f"{folder}/{n}" != lake.url]
        paths = (Path(folder, n) for n in names if n not in left_out and not n.endswith(_PASSING))
        yield from filter(Path.is_file, paths)


def _connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None))
