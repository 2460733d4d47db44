"""What the workers of enrich and of the loader have in common."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from piste.runtime.child import relax_garbage_collection
from piste.runtime.logs import log_as_a_worker
from piste.runtime.options import Options
from piste.workers import Records, Work

if TYPE_CHECKING:
    from piste.iglu.resolver import Resolver

R = TypeVar("R")


def set_up_worker(stage: str, options: Options, build: Callable[["Resolver"], Work[R]]) -> Work[R]:
    log_as_a_worker(stage)
    resolver = options.resolver()
    work = build(resolver)
    relax_garbage_collection()

    def unless_a_registry_is_down(records: Records, context: Any) -> R | None:
        """The stage has run for longer, and may hold the schemas that a worker cannot fetch."""
        before = resolver.unanswered
        result = work(records, context)
        return result if resolver.unanswered == before else None

    return unless_a_registry_is_down
