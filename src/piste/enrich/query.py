"""Query strings, sloppy ones included."""

from functools import lru_cache
from urllib.parse import unquote_plus

Pairs = dict[str, str | None]

_LONGEST_CACHED = 1000


_unquote_cached = lru_cache(maxsize=4096)(unquote_plus)


def parse_query(query: str) -> Pairs:
    """The last of a repeated name wins. A name without `=` has no value. A stray `%` stays.

    Where `&` separates the pairs, a `;` is part of a value that its sender did not escape.
    """
    pairs: Pairs = {}
    for pair in query.split("&" if "&" in query else ";"):
        name, equals, value = pair.partition("=")
        if "%" in pair or "+" in pair:
            # A visit's events repeat its URLs, title and time zone.
            unquote = _unquote_cached if len(pair) <= _LONGEST_CACHED else unquote_plus
            name, value = unquote(name), unquote(value)
        if name:
            pairs[name] = value if equals else None
    return pairs
