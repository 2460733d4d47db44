"""Enrich, from the raw stream to the enriched and bad ones."""

from contextlib import closing
from functools import partial
from threading import Event, Thread
from typing import TYPE_CHECKING

from piste.errors import PisteError
from piste.runtime import record
from piste.runtime.options import STREAMS, Options
from piste.runtime.stages import Run
from piste.runtime.stages.helping import set_up_worker
from piste.workers import Work, Workers

if TYPE_CHECKING:
    from piste.enrich.assets import Assets
    from piste.enrich.pipeline import Enricher
    from piste.enrich.stage import Share
    from piste.iglu.resolver import Resolver


def build_enricher(options: Options) -> "Enricher":
    """Enrich as these options configure it, with the assets that the stage last fetched."""
    return _build(options, options.resolver())[0]


def set_up(options: Options) -> Run:
    from piste.enrich import stage

    digest = record.digest(options.enrichments) if options.workers > 1 else None
    build = partial(_build_worker, options, digest)
    workers = Workers(options.workers - 1, partial(set_up_worker, "enrich", options, build))
    enricher, assets = _build(options, options.resolver(), options.force_download)
    raw, enriched, bad = map(options.open_stream, STREAMS)

    def run(stop: Event) -> None:
        _keep_fresh(options, assets, stop)
        with closing(workers):
            stage.run(enricher, workers, raw, enriched, bad, options.data, stop)

    return run


def _build_worker(options: Options, digest: str | None, resolver: "Resolver") -> Work["Share"]:
    from piste.enrich.stage import enrich_share

    enricher, assets = _build(options, resolver)
    if record.digest(options.enrichments) != digest:
        raise PisteError(f"{options.enrichments} has changed. Restart Piste to use it.")
    _keep_fresh(options, assets, Event())
    return partial(enrich_share, enricher)


def _keep_fresh(options: Options, assets: "Assets", stop: Event) -> None:
    if period := options.settings.enrich.assets_update_period:
        Thread(target=assets.keep_fresh, args=(period.total_seconds(), stop), daemon=True).start()


def _build(
    options: Options, resolver: "Resolver", force_download: bool = False
) -> tuple["Enricher", "Assets"]:
    from piste.enrich.assets import Assets
    from piste.enrich.configure import DEFAULTS, load_enrichments
    from piste.enrich.pipeline import Enricher

    assets = Assets(options.data / "assets", force_download=force_download)
    defaults = DEFAULTS if options.default_enrichments else ()
    enrichments = load_enrichments(
        options.enrichments, defaults, options.inline_enrichments, assets
    )
    return Enricher(resolver, enrichments, options.settings.enrich), assets
