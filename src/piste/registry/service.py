"""Turns HTTP requests into calls of the registry's routes."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from piste.errors import TransientError
from piste.registry.api import auth, meta
from piste.registry.api.openapi import ROUTES
from piste.registry.cache import Answers, Question
from piste.registry.database import Database, generation
from piste.registry.replies import RefusedError, Reply, message
from piste.registry.routing import PREFIX, Call, Route
from piste.registry.settings import RegistrySettings
from piste.serving.server import Handler, invite_body, serve

log = logging.getLogger(__name__)

T = TypeVar("T")

_HEALTH_PATHS = (f"{PREFIX}/meta/health", f"{PREFIX}/meta/health/")
_THREADS = 16
_READ_SECONDS = 20.0
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, PUT, OPTIONS, DELETE",
    "Access-Control-Allow-Headers": "content-type, apikey",
    "Access-Control-Max-Age": "86400",
}


class Registry:
    def __init__(self, settings: RegistrySettings, data: Path, super_key: str | None) -> None:
        self._settings, self._super_key = settings, super_key
        self._database = Database(settings.database, data)
        self._threads = ThreadPoolExecutor(_THREADS)
        self._answers = Answers()
        self._check: asyncio.Task[None] | None = None
        self._headers = {
            "Access-Control-Allow-Origin": "*",
            "Content-Type": "application/json",
            "Vary": "apikey",  # Or a shared cache could hand a private schema to anyone.
            **settings.repo_server.hsts.headers(),
        }

    async def serve(
        self, listener: socket.socket, stop: Event, handler: Handler | None = None
    ) -> None:
        """Answer until `stop`, then close the database. `handler` may add routes around ours."""
        try:
            await serve(
                handler or self.handle,
                listener,
                stop,
                self._settings,
                health_paths=(*_HEALTH_PATHS, "/health"),
                idle_timeout=self._settings.repo_server.idle_timeout,
            )
        finally:
            self._threads.shutdown(cancel_futures=True)
            self._database.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        question = request.raw_path, request.headers.get("apikey")
        written_at = self._database.written_at
        if request.method == "GET" and (body := self._answers.get(question, written_at)):
            return web.Response(body=body, headers=self._headers)
        if request.method == "OPTIONS":
            return web.Response(headers=self._headers | _PREFLIGHT)
        try:
            reply = await self._answer(request, *question)
        except RefusedError as refusal:
            reply = refusal.reply
        except TransientError as outage:
            log.warning("%s", outage)
            reply = message(503, "The database is unavailable; try again")
        headers = self._headers | {"Content-Type": reply.content_type}
        return web.Response(status=reply.status, body=reply.body, headers=headers)

    async def _answer(self, request: web.BaseRequest, target: str, key: str | None) -> Reply:
        route, path = _route(request)
        if route.handler is meta.health:
            return meta.OK  # A database that keeps every thread waiting must not get us restarted.
        body = await self._read(request) if route.body else b""

        def run() -> Reply:
            permission = auth.identify(self._database, self._super_key, key)
            return route.handler(
                Call(
                    self._settings,
                    self._database,
                    self._super_key,
                    permission,
                    path,
                    request.query,
                    body,
                )
            )

        if route.cached and (kept := await self._confirmed((target, key))):
            return Reply(200, kept)
        if route.cached:
            asked_at = time.monotonic()
            seen, reply = await self._in_thread(lambda: (self._generation(), run()))
            self._answers.keep((target, key), reply.body, seen, asked_at)
            return reply
        return await self._in_thread(run)

    async def _confirmed(self, question: Question) -> bytes | None:
        """The kept answer, if nothing has changed. All who wait share one look at the database."""

        async def check() -> None:
            asked_at = time.monotonic()
            self._answers.confirm(await self._in_thread(self._generation), asked_at)

        if question not in self._answers:
            return None
        if not self._check or self._check.done():
            self._check = asyncio.create_task(check())
        await asyncio.shield(self._check)
        return self._answers.get(question, self._database.written_at)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(work))

    def _generation(self) -> int:
        with self._database.read() as connection:
            return generation(connection)

    async def _read(self, request: web.BaseRequest) -> bytes:
        limit = self._settings.repo_server.max_payload_size
        body = bytearray()
        try:
            if (request.content_length or 0) <= limit:
                await invite_body(request)
                async with asyncio.timeout(_READ_SECONDS):
                    while len(body) <= limit and (chunk := await request.content.readany()):
                        body += chunk
                if len(body) <= limit:
                    return bytes(body)
        except TimeoutError as error:
            raise RefusedError(408, "The body took too long to arrive") from error
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError) as error:
            raise RefusedError(400, "The body is cut off or wrongly encoded") from error
        hint = f"The limit is {limit} bytes, set by repoServer.maxPayloadSize."
        raise RefusedError(413, "The payload is too large", hint=hint)


def _route(request: web.BaseRequest) -> tuple[Route, dict[str, str]]:
    method = "GET" if request.method == "HEAD" else request.method
    # Bytes that are not UTF-8 could not be quoted in an answer.
    if request.raw_path.isascii():
        for route in ROUTES:
            if route.method == method and (match := route.pattern.fullmatch(request.path)):
                return route, match.groupdict()
    raise RefusedError(404, "The endpoint does not exist")
