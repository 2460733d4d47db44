"""`piste failures` and `piste replay` as functions."""

import os
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from piste.errors import PisteError
from piste.extract.files import find
from piste.lake import sql
from piste.lake.loader import Loader
from piste.lake.location import Lake
from piste.lake.privacy.key import Key, has_key, key_of
from piste.lake.table_view import create_view
from piste.recovery import bad_files, outages
from piste.recovery import replay as replaying
from piste.recovery.attempt import Access
from piste.recovery.choice import Choice
from piste.recovery.fix import FailedEvent, Fix, load_fix
from piste.recovery.replay import OnProgress, Replay, batches
from piste.recovery.report import Report
from piste.recovery.summary import Summary, summarise
from piste.runtime import record
from piste.runtime.options import Options
from piste.runtime.record import Overrides
from piste.runtime.stages.enrich import build_enricher

__all__ = ["Choice", "FailedEvent", "Overrides", "Report", "Summary", "failures", "replay"]

PathLike = str | os.PathLike[str]


def failures(
    data: PathLike = "piste-data",
    choice: Choice | None = None,
    *,
    lake: str | None = None,
    limit: int = 20,
    reveal: bool = False,
) -> Summary:
    """Count the open failures, and describe their `limit` commonest causes.

    `reveal` shows what masks hide, and needs the privacy key.
    """
    with _connect(location := Lake.to_read(data, lake)) as connection:
        return summarise(connection, choice or Choice(), limit, _key(location) if reveal else None)


def replay(
    data: PathLike = "piste-data",
    choice: Choice | None = None,
    *,
    fix: Fix | PathLike | None = None,
    dry_run: bool = False,
    reveal: bool = False,
    files: PathLike | Iterable[PathLike] = (),
    lake: str | None = None,
    overrides: Overrides | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    """Enrich open failures again, or the bad rows in `files`, and land the events that pass.

    `fix` is a function, or a Python file that has one called `fix`. It is safe to stop this, and
    to run it again. With `reveal`, the report shows what masks hide.
    """
    choice, report = choice or Choice(), Report()
    function = fix if fix is None or callable(fix) else load_fix(Path(fix))
    location = Lake.of(data, lake)
    paths = find(files, avoid=location.data) if files else []
    if not paths:
        _require_failures(location)
    options = record.read(location.data, lake, overrides)
    options.make_data_folder()
    enricher = build_enricher(options)
    from_files = bad_files.chosen_rows(paths, choice, report)
    masks = frozenset() if reveal else enricher.masks
    if dry_run:
        access = Access(None if paths else _key(location), masks, bool(choice.ids))
        chosen = from_files if paths else batches(_connect(location), choice.condition())
        replaying.dry_run(chosen, enricher, function, access, report, on_progress)
        return report

    resolver = options.resolver()
    with Replay.open(location, enricher, resolver) as job, TemporaryDirectory() as scratch:
        ids, job.access = Path(scratch, "ids"), Access(job.access.key, masks, bool(choice.ids))
        if paths:
            with closing(Loader(location, resolver, window=None)) as loader:
                bad_files.store(from_files, loader, ids)
        with _connect(location) as table:
            chosen = bad_files.listed(table, ids) if paths else batches(table, choice.condition())
            job.run(chosen, function, report, on_progress)
    return report


def replay_ended_outages(options: Options) -> Report:
    """Replay what outages have caused within the duplicate window, if they are over."""
    location, window = Lake.of(options.data, options.lake), options.settings.loader.duplicate_window
    choice, report = Choice(since=datetime.now(UTC) - window, outages_only=True), Report()
    enricher = build_enricher(options)
    with (
        Replay.open(location, enricher, options.resolver(), window) as job,
        _connect(location) as table,
    ):
        for condition in outages.ended(table, choice, enricher, job.access):
            job.run(batches(table, condition), None, report)
    return report


def _key(lake: Lake) -> Key | None:
    _require_failures(lake)
    return key_of(table) if has_key(table := lake.table("failures")) else None


def _require_failures(lake: Lake) -> None:
    if "failures" not in lake.names():
        raise PisteError(
            f"There is no failures table in {lake.url}. Run `piste up` first, "
            "or name its data folder with --data."
        )


def _connect(lake: Lake) -> duckdb.DuckDBPyConnection:
    _require_failures(lake)
    connection, table = sql.open_duckdb(), lake.table("failures")
    connection.execute("SET enable_progress_bar = false")  # It is drawn on standard output.
    create_view(connection, table)
    if "outage" not in table.schema.names:  # No failure has been loaded since it was added.
        connection.execute(
            """ALTER VIEW failures RENAME TO stored;
            CREATE VIEW failures AS SELECT *, false AS outage FROM stored"""
        )
    return connection
