"""The loader, from the enriched and bad streams to the lake, and the lake's upkeep."""

from contextlib import closing
from functools import partial
from threading import Event
from typing import TYPE_CHECKING

from piste.runtime.options import Options
from piste.runtime.stages import Run
from piste.runtime.stages.helping import set_up_worker
from piste.runtime.stages.patience import waits_for_the_store
from piste.workers import Work, Workers

if TYPE_CHECKING:
    from piste.iglu.resolver import Resolver
    from piste.lake.shares import Share


@waits_for_the_store
def set_up(options: Options) -> Run:
    from piste.enrich.maskers import load_maskers
    from piste.lake.loader import Loader, run
    from piste.lake.location import Lake
    from piste.lake.upkeep import Upkeep

    lake, settings = Lake.of(options.data, options.lake), options.settings.loader
    workers = Workers(options.workers - 1, partial(set_up_worker, "loader", options, _build_worker))
    tables = Loader(lake, options.resolver(), settings.duplicate_window, workers)
    if options.brokers:  # It runs alone.
        tables.may_be_masking = True
    elif options.enrichments and load_maskers(options.enrichments):
        tables.guard.start_sealing()
    else:
        tables.guard.stop_sealing()
    enriched, bad = map(options.open_stream, ("enriched", "bad"))

    def load(stop: Event) -> None:
        with closing(workers), Upkeep(lake, settings).running():
            run(tables, enriched, bad, stop)

    return load


def _build_worker(resolver: "Resolver") -> Work["Share"]:
    from piste.lake.placement import Versions
    from piste.lake.shares import convert_share

    return partial(convert_share, Versions(resolver))
