"""The port for HTTPS, and the redirect to it."""

import socket
import ssl

from aiohttp import hdrs, web

from piste.collector import recording
from piste.collector.answers import Answer, Templates
from piste.collector.routes import HEALTH_PATHS, Handler
from piste.collector.server_settings import SslSettings
from piste.errors import PisteError
from piste.serving import sockets
from piste.serving.sockets import SecureListener


def listen(settings: SslSettings, plain: socket.socket) -> SecureListener:
    """Open the port, on the address that HTTP has."""
    assert settings.certificate
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    # Never None, with which OpenSSL would ask on the terminal.
    password = settings.key_password.get_secret_value() if settings.key_password else ""
    try:
        context.load_cert_chain(settings.certificate, settings.key, password)
    except OSError as error:
        files = " and ".join(str(file) for file in (settings.certificate, settings.key) if file)
        raise PisteError(
            f"Cannot serve HTTPS with {files}: {error.strerror}. Check that ssl.certificate and "
            "ssl.key are PEM files that belong together, and ssl.keyPassword if the key has one."
        ) from error
    listener = sockets.listen(plain.getsockname()[0], settings.port, "ssl.port")
    return SecureListener(listener, context)


def redirecting(handler: Handler, templates: Templates, port: int) -> Handler:
    """Send plain HTTP to `port`, except for health checks and preflights, which cannot follow."""
    suffix = "" if port == 443 else f":{port}"

    async def handle(request: web.BaseRequest) -> Answer:
        scheme = request.headers.get(hdrs.X_FORWARDED_PROTO, request.scheme).lower()
        host = recording.hostname(request.headers.get(hdrs.HOST, ""))
        exempt = request.method == "OPTIONS" or request.path in HEALTH_PATHS
        if scheme != "http" or exempt or not host:
            return await handler(request)
        # After a 301, clients repeat a POST as a GET without its events.
        status = 301 if request.method in ("GET", "HEAD") else 308
        target = request.raw_path if request.raw_path[0] == "/" else request.rel_url.raw_path_qs
        location = f"https://{host}{suffix}{target.replace('#', '%23')}"
        return Answer(templates.make(status, {}), f"Location: {location}\r\n")

    return handle
