"""The admin port: health, how far each stage has got, the schema registry and the console."""

from aiohttp import web

from piste.runtime.metrics import CONTENT_TYPE, PipelineMetrics
from piste.serving.server import Handler


class Admin:
    def __init__(
        self, metrics: PipelineMetrics, registry: Handler, console: Handler | None
    ) -> None:
        self._metrics, self._registry, self._console = metrics, registry, console

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.raw_path.startswith("/api"):
            return await self._registry(request)
        if request.path == "/health":
            return web.Response(text="OK")
        if request.path == "/metrics":
            body = self._metrics.page()
            return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})
        if self._console and request.path.split("/")[1:2] in ([""], ["console"]):
            return await self._console(request)
        text = "Not found. This port serves /api, /console, /health and /metrics."
        return web.Response(status=404, text=text)
