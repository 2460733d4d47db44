"""Undoes what a power cut leaves at the end of a local Delta log.

A live writer never shows half a file, and every writer syncs the log that it builds on. So only
the last commit and the last checkpoint can be torn, and the source of that commit's rows was never
told that they were stored. Other tools' tables make no such promise, and are left alone.
"""

import fcntl
import json
import logging
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from piste import disk
from piste.errors import PisteError

log = logging.getLogger(__name__)

COUNT = "piste.actions"
"""Where a commit says how many actions follow, since a cut may fall between two lines."""
ASIDE = "_piste_torn"
POINTER = "_last_checkpoint"
COMMIT = re.compile(r"\d{20}\.json")
CHECKPOINT = re.compile(r"\d{20}\.checkpoint\.parquet")


def versions(kind: re.Pattern[str], names: Iterable[str]) -> list[int]:
    """Of the commits or the checkpoints among a log's files, in order."""
    return sorted(int(name[:20]) for name in names if kind.fullmatch(name))


def repair(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Or a second repairer could delete the good commit that has taken the torn one's place.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        names = sorted(path.name for path in os.scandir(folder))
        for name in _torn(folder, names):
            # Kept, since a failing disk leaves the same marks on a commit that was good.
            aside = folder.parent / ASIDE / f"{name}.{uuid4().hex[:8]}"
            disk.make_folder(aside.parent)
            log.warning("Moving %s, which a crash left unfinished, to %s.", folder / name, aside)
            with suppress(FileNotFoundError):
                (folder / name).rename(aside)
            disk.sync(folder)
    finally:
        os.close(descriptor)


def _torn(folder: Path, names: list[str]) -> list[str]:
    """In an order that a second crash may interrupt."""
    commits = [name for name in names if COMMIT.fullmatch(name)]
    if not _is_ours(folder, commits):
        return []
    checkpoints = [name for name in names if CHECKPOINT.fullmatch(name)]
    torn = [name for name in commits[-1:] if not _is_whole_commit(folder / name)]
    if checkpoints and (
        (torn and checkpoints[-1][:20] == torn[0][:20]) or not _is_parquet(folder / checkpoints[-1])
    ):
        torn.insert(0, checkpoints.pop())
        if not checkpoints and not (commits and int(commits[0][:20]) == 0):
            raise PisteError(f"{folder / torn[-1]} is damaged. Restore the table from a backup.")
        return [POINTER, *torn]
    if POINTER in names and not _lines(folder / POINTER):
        torn.insert(0, POINTER)
    return torn


def _is_ours(folder: Path, commits: list[str]) -> bool:
    """Piste's commits name its counters or properties. A lone commit may be too torn to tell."""
    for name in reversed(commits):
        with suppress(FileNotFoundError):  # Cleaned up meanwhile.
            if b'"piste.' in (folder / name).read_bytes():
                return True
    return len(commits) == 1


def _is_whole_commit(path: Path) -> bool:
    actions = _lines(path)
    counts = [action["commitInfo"].get(COUNT, 0) for action in actions if "commitInfo" in action]
    return len(actions) > max(counts, default=0)


def _lines(path: Path) -> list[dict[str, dict[str, int]]]:
    try:
        return [json.loads(line) for line in path.read_bytes().splitlines() if line]
    except ValueError:
        return []


def _is_parquet(path: Path) -> bool:
    """Read it all: blocks reach the disk in any order, so a good footer proves nothing."""
    try:
        with pq.ParquetFile(path) as file:
            file.scan_contents()
    except (pa.ArrowInvalid, OSError) as error:
        return bool(getattr(error, "errno", None))  # The system's errors say nothing of the file.
    return True
