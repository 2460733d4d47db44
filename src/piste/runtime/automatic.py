"""Replays an outage's failures unasked, and at start-up finishes an erasure that was cut off.

A thread beside the loader looks at what `failures` has gained. Only while an outage's failures
are open does it start a process, which probes, replays if it can, and exits.
"""

import logging
from datetime import timedelta
from functools import partial
from threading import Event, Thread
from typing import TYPE_CHECKING

from piste.errors import PisteError
from piste.model import clock
from piste.recovery.counters import OFFERED, SETTLED
from piste.runtime import record
from piste.runtime.child import Child
from piste.runtime.options import Options
from piste.runtime.stages import Run, loader

if TYPE_CHECKING:
    from piste.lake.table import Table

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 5.0
LONGEST_PAUSE_SECONDS = 300.0


def loader_with_replay(options: Options, enrichments_digest: str | None) -> Run:
    load = loader.set_up(options)

    def run(stop: Event) -> None:
        watcher = Thread(target=watch, args=(options, enrichments_digest, stop), daemon=True)
        watcher.start()
        try:
            load(stop)
        finally:
            stop.set()
            watcher.join()

    return run


def watch(options: Options, enrichments_digest: str | None, stop: Event) -> None:
    from piste.lake.location import Lake
    from piste.lake.privacy import erasures

    window = options.settings.loader.duplicate_window
    table, cut_off, seen, pause = None, False, 0, FIRST_PAUSE_SECONDS
    while not stop.wait(pause):
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        try:
            if table is None:
                lake = Lake.of(options.data, options.lake)
                if erasures.is_unfinished(lake):
                    _run_to_end(Child("erase", partial(_set_up_erasure, options)), stop)
                offered, table = lake.table("events").counter(OFFERED), lake.table("failures")
                cut_off = offered != table.counter(SETTLED)
            if cut_off or _has_outages(table, seen, window):
                cut_off = False
                _run_to_end(Child("replay", partial(_set_up, options, enrichments_digest)), stop)
                if _has_outages(table, seen, window):
                    continue
            seen, pause = table.stamp, FIRST_PAUSE_SECONDS
        except PisteError as error:
            log.warning("Cannot look for failures to replay. %s", error)


def _has_outages(table: "Table", seen: int, window: timedelta) -> bool:
    """Whether an outage's failure, loaded after the stamp `seen`, is open and recent."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from piste.lake.table import TIMESTAMP

    table.refresh()
    if table.stamp == seen:
        return False
    earliest = max(0, clock.now() - window // timedelta(milliseconds=1))
    for file in table.files(since=max(seen, earliest)):
        rows = table.read(file, ["outage", "resolved_at", "collector_tstamp"])
        if "outage" in rows.column_names:
            recent = pc.greater(rows["collector_tstamp"], pa.scalar(earliest * 1000, TIMESTAMP))
            waiting = pc.and_(rows["outage"], pc.is_null(rows["resolved_at"]))
            if pc.any(pc.and_(waiting, recent)).as_py():
                return True
    return False


def _run_to_end(child: Child, stop: Event) -> None:
    while not child.dead and not stop.wait(0.2):
        pass
    child.kill()  # Its job is safe to cut off.


def _set_up_erasure(options: Options) -> Run:
    from piste.runtime.privacy import finish_erasures

    def run(_: Event) -> None:
        try:
            finish_erasures(options)
            log.info("Every erasure is finished.")
        except PisteError as error:
            log.warning("Cannot finish an erasure: run `piste erase` again. %s", error)

    return run


def _set_up(options: Options, enrichments_digest: str | None) -> Run:
    from piste.runtime.recovery import replay_ended_outages

    def run(_: Event) -> None:
        try:
            record.require_unchanged(options.enrichments, enrichments_digest)
            report = replay_ended_outages(options)
        except PisteError as error:
            log.warning("Cannot replay the failures of an outage. %s", error)
            return
        if report.chosen:
            again = report.failed.total()
            log.info(
                "An outage is over. Events landed: %d. Still failing: %d.", report.landed, again
            )

    return run
