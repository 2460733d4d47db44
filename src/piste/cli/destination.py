"""Where a command's results go."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from piste.errors import PisteError
from piste.extract.files import cannot_write, whole


@contextmanager
def destination(output: Path | None, *, binary: bool) -> Iterator[BinaryIO]:
    """Standard output, or a file that appears only once it is whole."""
    if output is None and binary and sys.stdout.isatty():
        raise PisteError("Parquet is not for the screen. Name a file with --output.")
    try:
        if output is None:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with whole(output) as file:
                yield file
    except BrokenPipeError:
        raise  # As after `| head`. Typer ends quietly.
    except OSError as error:
        raise cannot_write(output or Path("standard output"), error) from error
