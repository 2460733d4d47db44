"""Lets a stage start while the lake's store is down, so that the collector still takes events."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from threading import Event

from piste.errors import TransientError
from piste.runtime.options import Options
from piste.runtime.stages import Run
from piste.streams.consume import HaltedError, retrying


def waits_for_the_store(set_up: Callable[[Options], Run]) -> Callable[[Options], Run]:
    """Other faults, and a data folder's own lake that cannot be used, still stop the start."""

    @wraps(set_up)
    def patient(options: Options) -> Run:
        from piste.lake.location import NOTE

        try:
            return set_up(options)
        except TransientError:
            if "://" not in (options.lake or "") and not (options.data / NOTE).exists():
                raise

        def once_it_is_up(stop: Event) -> None:
            with suppress(HaltedError):
                retrying(partial(set_up, options), stop)(stop)

        return once_it_is_up

    return patient
