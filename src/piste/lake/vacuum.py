"""Deletes old commits, replaced files and files that no commit ever named.

Every commit costs a listing of the log, so the log is kept short. Before a commit goes, the files
that it replaced are noted in a list, which waits out the readers' grace. Nothing here lists the
data files but the sweep for orphans. Each step may be interrupted, or run on two machines at once.
"""

import json
import re
import time
from collections.abc import Iterable
from urllib.parse import unquote
from uuid import uuid4

from piste import disk
from piste.lake import torn
from piste.lake.log import LOG_FOLDER
from piste.lake.table import SWEPT, Table
from piste.model import clock
from piste.storage import Entry

FORMAT = 1
KEPT_COMMITS = 100
ORPHAN_MILLISECONDS = 2 * 86_400_000
"""How long a writer may take between writing a file and committing it."""

_LISTS = "_piste_replaced"
_OUR_NAME = re.compile(r"part-[0-9a-f]{32}\.zstd\.parquet")


def shorten_log(table: Table, grace: int) -> None:
    """Drop commits that a checkpoint covers, once many or `grace` milliseconds have followed."""
    log, cutoff = table.log, clock.now() - grace
    entries = log.entries.files(recursive=False)
    table.refresh()
    commits = {int(one.name[:20]): _time(one) for one in entries if torn.COMMIT.fullmatch(one.name)}
    checkpoints = torn.versions(torn.CHECKPOINT, (entry.name for entry in entries))
    old = (n for n, made in commits.items() if made <= cutoff or n <= log.version - KEPT_COMMITS)
    horizon, first = max(old, default=0), min(commits, default=0)
    if horizon > max(checkpoints, default=0):  # Writers make one only every 100 commits.
        log.checkpoint()
        checkpoints.append(log.version)

    numbered: dict[int, list[str]] = {}
    for entry in entries:
        if entry.name[:20].isdigit():
            numbered.setdefault(int(entry.name[:20]), []).append(entry.name)
    for base in checkpoints:
        if first < base <= horizon and base in commits:
            log.sync([base])
            if paths := _replaced(table, range(first + 1, base + 1)):
                with table.folder.create(f"{_LISTS}/{commits[base]}-{uuid4().hex}.json") as file:
                    file.write(json.dumps({"format": FORMAT, "paths": paths}).encode())
            log.drop(name for n in range(first, base) for name in numbered.get(n, ()))
            first = base


def delete_replaced(table: Table, grace: int) -> None:
    """Delete the listed files that no snapshot of the last `grace` milliseconds holds."""
    for entry in (table.folder / _LISTS).files():
        if int(entry.name.partition("-")[0]) <= clock.now() - grace:
            table.refresh()  # Another tool may have restored an earlier version.
            table.folder.delete(_listed(table, entry) - table.paths())
            (table.folder / _LISTS).delete([entry.path])


def delete_orphans(table: Table) -> None:
    """Delete the files of Piste's writers that died before their commit."""
    before = clock.now() - ORPHAN_MILLISECONDS
    old = [entry for entry in table.folder.files() if _time(entry) < before]
    table.folder.delete(entry.path for entry in old if _is_draft(entry))
    ours = [entry for entry in old if _is_data(table, entry) and _OUR_NAME.fullmatch(entry.name)]
    if ours := _unheld(table, ours):
        in_grace = _in_grace(table)
        if orphans := [entry for entry in ours if entry.path not in in_grace]:
            _fence(table, orphans)
            table.folder.delete({one.path for one in orphans} - table.paths() - _in_grace(table))


def delete_unreferenced(table: Table) -> int:
    """Delete, now, every data file that the table does not hold, and return how many.

    Queries that began before those files were replaced may fail. A writer whose uncommitted files
    go is refused at its commit, so the table is never harmed.
    """
    found = [entry for entry in table.folder.files() if _is_data(table, entry)]
    if unheld := _unheld(table, found):
        _fence(table, unheld)
    table.folder.delete(unused := {entry.path for entry in found} - table.paths())
    return len(unused)


def _unheld(table: Table, entries: list[Entry]) -> list[Entry]:
    table.refresh()
    held = table.paths()
    return [entry for entry in entries if entry.path not in held]


def _fence(table: Table, doomed: list[Entry]) -> None:
    """From here on, none of them can enter the table, whatever the machines' clocks say."""
    newest = max(map(_time, doomed)) + 1

    def attempt() -> None:
        table.commit([], table.next_stamp(), {SWEPT: max(newest, table.counter(SWEPT))})

    table.change(attempt)
    if not table.folder.is_local:
        time.sleep(1)  # Stores note whole seconds, and the caller's next file must be a newer one.


def _in_grace(table: Table) -> set[str]:
    """The log is read first, since names move from it to the lists."""
    names = (entry.name for entry in table.log.entries.files(recursive=False))
    paths = set(_replaced(table, torn.versions(torn.COMMIT, names)))
    return paths.union(*(_listed(table, entry) for entry in (table.folder / _LISTS).files()))


def _replaced(table: Table, versions: Iterable[int]) -> list[str]:
    actions = (action for version in versions for action in table.log.actions(version) or ())
    return [unquote(action["remove"]["path"]) for action in actions if "remove" in action]


def _listed(table: Table, entry: Entry) -> set[str]:
    try:
        content = json.loads((table.folder / _LISTS).read(entry.path) or b"")
    except ValueError:  # Gone, or torn while its commits were still there.
        return set()
    disk.check_format(f"{table.folder.shown}/{_LISTS}", content["format"], FORMAT)
    # Another tool's commit may name a file outside the table, which is not ours to delete.
    return {path for path in content["paths"] if not ({"", ".."} & set(path.split("/")))}


def _is_data(table: Table, entry: Entry) -> bool:
    """Parquet anywhere but in a partition's folder is someone else's."""
    folders = tuple(folder.partition("=")[0] for folder in entry.path.split("/")[:-1])
    return entry.name.endswith(".parquet") and folders == table.layout.partitions


def _is_draft(entry: Entry) -> bool:
    """deltalake writes a local commit under another name first."""
    return entry.path.startswith(f"{LOG_FOLDER}/") and (
        "#" in entry.name or entry.name.endswith(".tmp")
    )


def _time(entry: Entry) -> int:
    return entry.modified // 1_000_000
