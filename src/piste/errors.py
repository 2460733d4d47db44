"""The errors that reach users. Each message names a cause and a cure."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class PisteError(Exception):
    """Something that the user must put right. Commands print it without a traceback."""


class TransientError(PisteError):
    """An outage. The same call may work later, so stages wait and retry."""


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them all."""
    names = sorted(valid)
    if nearest := get_close_matches(wrong, names, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Use one of: {', '.join(names)}."


@contextmanager
def needing_extra(what: str, extra: str) -> Iterator[None]:
    """Around the import of a library that `what` needs, and only the extra brings."""
    try:
        yield
    except ImportError as error:
        cure = f"In Piste's source folder, run: pip install '.[{extra}]'"
        raise PisteError(f"{what} needs an extra. {cure}") from error
