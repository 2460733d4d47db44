"""Who sent a request: the network user id, its cookie, and what an anonymous request leaves out."""

import re
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache

from aiohttp import hdrs
from multidict import CIMultiDictProxy, istr

from piste.collector.cookie_settings import BounceSettings, CookieSettings, DoNotTrackSettings
from piste.model.event import UUID_PATTERN
from piste.model.uuids import random_uuids

Headers = CIMultiDictProxy[str]

ANONYMOUS = istr("SP-Anonymous")
ANONYMOUS_ID = "00000000-0000-0000-0000-000000000000"
UNKNOWN_ADDRESS = "unknown"

_REAL_IP = istr("X-Real-Ip")
_NUID = re.compile(rf"(?:^|&)nuid=({UUID_PATTERN})(?:&|$)")
# Cookies, credentials, and the headers in which proxies and CDNs pass on an address.
_IDENTIFYING = re.compile(
    r"cookie|authorization|forward|(^|[-_])(client)?ip(v6|v4)?([-_]|$)|addr|^via$", re.IGNORECASE
)
_ADDRESS = re.compile(r"(?i)\d\.\d{1,3}\.\d{1,3}\.\d|[\da-f]::|::[\da-f]|(:[\da-f]{1,4}){7}")
# What looks like an address in these is a server's, or a version number.
_NOT_THE_CLIENTS = re.compile(r"(?i)host|origin|referer|user-agent|sec-ch-ua.*")


class NetworkIds:
    def __init__(self, settings: CookieSettings, bounce: BounceSettings) -> None:
        self._settings, self._bounce = settings, bounce
        # Looks for our cookie alone, so that a broken neighbour cannot hide it.
        name = re.escape(settings.name)
        self._cookie = re.compile(rf'{name}(?<![^;,\s]{name})="?({UUID_PATTERN})(?![^";,\s])')
        self._marker = re.compile(rf"(?:^|[&;]){re.escape(bounce.name)}(?:[=&;]|$)")
        self.new = random_uuids().__next__
        self._around_id = lru_cache(maxsize=256)(self._format_around_id)

    def known(self, query: str, headers: Headers) -> str | None:
        """The id that the request names, if any. A value that is no UUID is passed over."""
        if "nuid=" in query and (match := _NUID.search(query)):
            return match[1]
        if hdrs.COOKIE in headers and self._settings.enabled:
            for cookies in headers.getall(hdrs.COOKIE):
                if match := self._cookie.search(cookies):
                    return match[1]
        if self._bounce.name in query and self._marker.search(query):
            return self._bounce.fallback_network_user_id
        return None

    def set_cookie(self, network_id: str, origin: str, second: int) -> str:
        """The `Set-Cookie` lines, if the cookie is on."""
        return network_id.join(self._around_id(origin, second))

    def _format_around_id(self, origin: str, second: int) -> list[str]:
        settings = self._settings
        if not settings.enabled:
            return []
        host = "." + origin.partition("//")[2].partition(":")[0].lower()
        matching = (d for d in settings.domains if host.endswith("." + d.lstrip(".").lower()))
        domain = next(matching, settings.fallback_domain or settings.domain)
        expires = formatdate(second + settings.expiration.total_seconds(), usegmt=True)
        start = (
            f"; Expires={expires}"
            + (f"; Domain={domain}" if domain else "")
            + "; Path=/"
            + ("; Secure" if settings.secure else "")
        )
        end = f"; SameSite={settings.same_site}\r\n" if settings.same_site else "\r\n"
        pieces = [
            f"Set-Cookie: {settings.name}=",
            start + ("; HttpOnly" if settings.http_only else "") + end,
        ]
        if settings.client_cookie_name:
            pieces[1] += f"Set-Cookie: {settings.client_cookie_name}="
            pieces.append(start + end)
        return pieces


def opt_out_test(settings: DoNotTrackSettings) -> Callable[[Headers], bool] | None:
    """Tells whether a request has the do-not-track cookie."""
    if not (settings.enabled and settings.name):
        return None
    cookie = re.compile(rf"(?<![^;,\s]){re.escape(settings.name)}=([^;]*)")
    wanted = re.compile(settings.value)

    def opted_out(headers: Headers) -> bool:
        values = map(str.strip, cookie.findall(";".join(headers.getall(hdrs.COOKIE, ()))))
        return any(wanted.fullmatch(v) or wanted.fullmatch(v.strip('"')) for v in values)

    return opted_out


def client_address(headers: Headers, peer: str | None) -> str:
    forwarded = headers.get(hdrs.X_FORWARDED_FOR, "").partition(",")[0].strip()
    return forwarded or headers.get(_REAL_IP) or peer or UNKNOWN_ADDRESS


def anonymous_headers(headers: Headers) -> list[str]:
    """The headers to record for a request that asks not to be identified."""
    return [
        f"{name}: {value}"
        for name, value in headers.items()
        if _NOT_THE_CLIENTS.fullmatch(name)
        or not (_IDENTIFYING.search(name) or _ADDRESS.search(value))
    ]
