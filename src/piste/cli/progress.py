"""Progress through files, on standard error, once a job has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

BAR_AFTER_SECONDS = 1.0
LOG_EVERY_SECONDS = 10.0


@contextmanager
def reading(total: int | None, *, quiet: bool = False) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each count of bytes read: a bar on a terminal, else lines."""
    on_screen = sys.stderr.isatty()
    due = time.monotonic() + (BAR_AFTER_SECONDS if on_screen else LOG_EVERY_SECONDS)
    done = 0
    move_bar: Callable[[int], None] | None = None

    def advance(count: int) -> None:
        nonlocal done, due, move_bar
        done += count
        if quiet or time.monotonic() < due:
            return
        if on_screen:
            move_bar = move_bar or stack.enter_context(_bar(total))
            move_bar(done)
        else:
            due = time.monotonic() + LOG_EVERY_SECONDS
            whole = f" of {total / 1e6:,.0f}" if total else ""
            print(f"Read {done / 1e6:,.0f}{whole} MB", file=sys.stderr)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(total: int | None) -> Iterator[Callable[[int], None]]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, completed=done)
