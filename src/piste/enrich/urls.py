"""Splits page and referrer URLs as Snowplow does: strictly if it can, else after re-encoding."""

import re
from functools import lru_cache
from urllib.parse import quote, unquote

# What java.net.URI refuses anywhere: some punctuation, control characters and Unicode spaces.
_ILLEGAL = r'"<>\\^{|}`\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000'
_SCHEME = r"(?:([A-Za-z][A-Za-z0-9+.-]*+):)"
_STRICT = re.compile(
    rf"(?:{_SCHEME}|(?![^/?#]*:))(?://([^/?#{_ILLEGAL}]*+))?+([^?#\[\]{_ILLEGAL}]*+)"
    rf"(?:\?([^#{_ILLEGAL}]*+))?(?:#([^#{_ILLEGAL}]*+))?"
)
_LENIENT = re.compile(rf"({_SCHEME}?(?://[^/?#]*)?)([^?#]*)(\??)([^#]*)(#?)(.*)", re.DOTALL)
_STRAY_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")
_AUTHORITY = re.compile(r"(?:[^@]*@)?(\[[0-9a-fA-F:.]+(?:%\w+)?\]|[\w.-]+)(?::([0-9]{0,10}))?")
_LONGEST_CACHED = 2000

Parts = tuple[str, str, str, str, str, str]
"""Scheme, host, port, path, query and fragment."""

_NO_PARTS: Parts = ("", "", "", "", "", "")


def split_url(url: str) -> tuple[str, Parts]:
    """Return the URL in its legal form, and its parts. What is no URL at all has no parts."""
    # A page's events share its URL, which is then the next page's referrer.
    return _split_cached(url) if len(url) <= _LONGEST_CACHED else _split(url)


def _split(url: str) -> tuple[str, Parts]:
    legal = url.replace(" ", "%20")
    match = _STRICT.fullmatch(legal)
    if not match or ("%" in legal and _STRAY_PERCENT.search(legal)):
        match = _STRICT.fullmatch(legal := _reencode(url))
        if not match:
            return url, _NO_PARTS
    scheme, authority, path, query, fragment = match.groups("")
    host, port = _host_and_port(authority)
    if scheme and legal[len(scheme) + 1 : len(scheme) + 2] != "/":
        path = query = ""  # Opaque, like mailto:someone or about:blank.
    return legal, (
        scheme,
        host,
        port or ("443" if scheme == "https" else "80"),
        path,
        query,
        fragment,
    )


_split_cached = lru_cache(maxsize=4096)(_split)


def _host_and_port(authority: str) -> tuple[str, str]:
    match = _AUTHORITY.fullmatch(authority)
    if not match or int(match[2] or 0) >= 2**31:
        return "", ""
    return match[1], str(int(match[2])) if match[2] else ""


def _reencode(url: str) -> str:
    match = _LENIENT.fullmatch(url)
    assert match
    origin, _, path, question_mark, query, hash_mark, fragment = match.groups()
    path = "/".join(map(_recode, path.split("/")))
    query = "&".join("=".join(map(_recode, pair.split("=", 1))) for pair in query.split("&"))
    return f"{origin}{path}{question_mark}{query}{hash_mark}{_recode(fragment)}"


def _recode(text: str) -> str:
    return quote(unquote(text), safe="+")
