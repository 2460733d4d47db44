"""Where a command's results go."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from piste.errors import PisteError
from piste.extract.files import cannot_write


@contextmanager
def destination(output: Path | None, *, binary: bool) -> Iterator[BinaryIO]:
    """Standard output, or a file that appears only once it is whole."""
    if output is None and binary and sys.stdout.isatty():
        raise PisteError("Parquet is not for the screen. Name a file with --output.")
    try:
        if output is None:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif output.exists() and not output.is_file():
            with output.open("wb") as device:
                yield device
        else:
            target = output.resolve()
            draft = target.with_name(f".{target.name}.{os.getpid()}")
            try:
                with draft.open("wb") as file:
                    yield file
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise  # As after `| head`. Typer ends quietly.
    except OSError as error:
        raise cannot_write(output or Path("standard output"), error) from error
