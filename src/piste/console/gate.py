"""Who may use the console, and from where. It shares a process with the registry, so it only
checks requests and passes them on: Arrow and DuckDB are loaded by workers alone.
"""

import asyncio
import hmac
import secrets
import time
from importlib.resources import files
from urllib.parse import parse_qsl

from aiohttp import web

from piste import disk
from piste.console import tickets
from piste.console.jobs import Jobs
from piste.console.messages import ROOT, Reply, Request, Site, drop
from piste.console.pool import Pool
from piste.console.rendering import go_to, problem, render, url

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
_SESSION_SECONDS = 12 * 3600
_READ_SECONDS = 20
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "mark.svg": "image/svg+xml"}
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    def __init__(self, site: Site, super_key: str) -> None:
        self._data, self._super_key = site.options.data, super_key
        # Each console has its own cookie, since browsers share them between a host's ports.
        self._cookie = f"piste-{hmac.digest(super_key.encode(), b'cookie', 'sha256').hex()[:8]}"
        self._sessions: dict[str, float] = {}
        self._pages = Pool(site, size=2, niceness=5)
        self._queries = Pool(site, size=1, niceness=10, kills_abandoned=True)
        self._jobs = Jobs(site)
        with disk.outages(self._data):
            disk.make_folder(drop(self._data))

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        reply = _refusal(request) or await self._answer(request)
        is_scripts = "X-Fragment" in request.headers
        status = 204 if is_scripts and reply.status == 303 else reply.status
        return web.Response(body=reply.body, status=status, headers=_HEADERS | reply.headers)

    async def _answer(self, request: web.BaseRequest) -> Reply:
        if not request.path.startswith(f"{ROOT}/"):
            return go_to(url("/")) if request.path in ("/", ROOT) else problem("Not found.", 404)
        path = request.path.removeprefix(ROOT)
        if kind := _ASSETS.get(path[1:]):
            body = (files("piste.console") / "static" / path[1:]).read_bytes()
            return Reply(body, headers={"Content-Type": f"{kind}; charset=utf-8"})

        session = request.cookies.get(self._cookie, "")
        if path != "/sign-in" and self._sessions.get(session, 0) <= time.time():
            return go_to(url("/sign-in"))
        try:
            async with asyncio.timeout(_READ_SECONDS):
                form = dict(parse_qsl((await request.read()).decode(), keep_blank_values=True))
        except (web.HTTPRequestEntityTooLarge, web.RequestPayloadError, TimeoutError, ValueError):
            return problem("The form is damaged, or larger than 1 MB.", 413)
        query = dict(parse_qsl(request.rel_url.raw_query_string))
        asked = Request(request.method, path, query, form)

        match asked.method, path.split("/")[1]:
            case "GET", "sign-in":
                return render("sign_in", refused=False)
            case "POST", "sign-in":
                return self._sign_in(form.get("key", "").strip())
            case "POST", "sign-out":
                self._sessions.pop(session, None)
                return go_to(url("/sign-in"))
            case "POST", "jobs":
                return self._jobs.start(asked)
            case "GET", "jobs":
                return self._jobs.latest(asked)
        pool = self._queries if (asked.method, path) == ("POST", "/sql") else self._pages
        reply = await pool.ask(asked, is_wanted=lambda: request.transport is not None)
        if reply.status >= 400 and "X-Fragment" not in request.headers:
            return render("problem_page", reply.status, fragment=reply.body.decode())
        return reply

    def _sign_in(self, key: str) -> Reply:
        is_super = hmac.compare_digest(key.lower().encode(), self._super_key.encode())
        if not is_super and not tickets.spend(self._data, key):
            return render("sign_in", 401, refused=True)
        now, session = time.time(), secrets.token_urlsafe(32)
        self._sessions = {one: ends for one, ends in self._sessions.items() if ends > now}
        self._sessions[session] = now + _SESSION_SECONDS
        cookie = f"{self._cookie}={session}; Path={ROOT}/; HttpOnly; SameSite=Strict"
        return Reply(status=303, headers={"Location": url("/"), "Set-Cookie": cookie})


def _refusal(request: web.BaseRequest) -> Reply | None:
    """Another site can point its own name at loopback, or make a browser send requests here."""
    host = request.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    if (name if port.isdigit() else host) not in _LOOPBACK_NAMES:
        return problem("Open the console as 127.0.0.1 or localhost.", 421)
    if request.method == "GET":
        is_ours = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        is_allowed = is_ours or request.headers.get("Sec-Fetch-Dest") == "document"
    else:
        is_allowed = request.headers.get("Origin") == f"http://{host}"
    return None if is_allowed else problem("The console takes no orders from other sites.", 403)
