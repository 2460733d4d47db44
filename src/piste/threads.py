"""Work on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(pool: Executor, work: Callable[[T], R], jobs: Iterable[T], most: int) -> Iterator[R]:
    """`Executor.map`, with `most` jobs taken and not yet returned. Python 3.14 has `buffersize`."""
    taken: deque[Future[R]] = deque()
    for job in jobs:
        taken.append(pool.submit(work, job))
        if len(taken) >= most:
            yield taken.popleft().result()
    while taken:
        yield taken.popleft().result()
