"""Merges small files.

A file joins a merge only if the result is several times its size. So a row is copied a number of
times that grows with the logarithm of its partition's size, and a few late rows never cause a
large file to be rewritten.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from piste.lake import rewrite
from piste.lake.table import File, Table, loaded
from piste.model import clock

FULL_BYTES = 64 << 20
"""A file of this size is left alone."""

_QUIET_MILLISECONDS = 3_600_000
_MOST_FILES = 1000


class Rule(NamedTuple):
    fewest_files: int
    growth: float
    """How many times larger the result must be than its largest part."""


_BUSY, _QUIET = Rule(8, 3), Rule(2, 4 / 3)


def merges(table: Table, full_bytes: int = FULL_BYTES) -> Iterator[list[File]]:
    """The groups of files that are worth merging now, no two with a file in common."""
    partitions: dict[tuple[object, ...], list[File]] = {}
    for file in table.files():
        values = tuple(file[f"partition.{name}"] for name in table.layout.partitions)
        # Only another tool writes to a null partition.
        if file["size_bytes"] < full_bytes and None not in values:
            partitions.setdefault(values, []).append(file)
    for files in partitions.values():
        if len(files) > 1:
            is_quiet = max(map(_arrival, files)) < clock.now() - _QUIET_MILLISECONDS
            chosen = _smallest(files, _QUIET if is_quiet else _BUSY)
            yield from _groups(sorted(chosen, key=_arrival), 2 * full_bytes)


def merge(table: Table, files: Sequence[File]) -> bool:
    """False if another writer replaced one of the files first."""
    parts = (rows for file in files for rows in rewrite.whole_rows(table, file))
    swap = rewrite.Swap(list(files), rewrite.write(table, files[0], parts))
    return swap.commit(table, data_change=False)


def _smallest(files: list[File], rule: Rule) -> list[File]:
    """By rows, since a small file's bytes are mostly its footer."""
    files = sorted(files, key=_rows)
    totals = enumerate(accumulate(map(_rows, files)), 1)
    count = max((n for n, total in totals if total >= rule.growth * _rows(files[n - 1])), default=0)
    return files[:count] if count >= rule.fewest_files else []


def _groups(files: list[File], most_bytes: int) -> Iterator[list[File]]:
    groups: list[list[File]] = [[]]
    size = 0
    for file in files:
        if size + file["size_bytes"] > most_bytes or len(groups[-1]) == _MOST_FILES:
            groups.append([])
            size = 0
        groups[-1].append(file)
        size += file["size_bytes"]
    return (group for group in groups if len(group) > 1)


def _rows(file: File) -> int:
    return int(file["num_records"] or 0)


def _arrival(file: File) -> float:
    return loaded(file, "max", file["modification_time"])
