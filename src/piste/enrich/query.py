"""Query strings, sloppy ones included."""

from urllib.parse import unquote_plus

Pairs = dict[str, str | None]


def parse_query(query: str) -> Pairs:
    """The last of a repeated name wins. A name without `=` has no value. A stray `%` stays.

    Where `&` separates the pairs, a `;` is part of a value that its sender did not escape.
    """
    pairs: Pairs = {}
    for pair in query.split("&" if "&" in query else ";"):
        name, equals, value = pair.partition("=")
        if "%" in pair or "+" in pair:
            name, value = unquote_plus(name), unquote_plus(value)
        if name:
            pairs[name] = value if equals else None
    return pairs
