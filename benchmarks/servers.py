"""One server alone in a process: `empty`, or `collector FOLDER`."""

import signal
import sys
from pathlib import Path
from threading import Event

import uvloop
from aiohttp import web

from piste.collector.answers import Answer, Template
from piste.runtime.child import relax_garbage_collection
from piste.runtime.options import Options, UpSettings
from piste.runtime.stages.collector import set_up as collector
from piste.serving.server import serve
from piste.serving.sockets import listen, url_of

_OK = Template(200, {}, b"ok")


async def empty(request: web.BaseRequest) -> web.StreamResponse:
    """It answers the way the collector does, which is quicker than aiohttp's own."""
    return Answer(_OK)


def main(kind: str, folder: str = "") -> None:
    listener, stop = listen("127.0.0.1", 0, "port"), Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    run = None
    if kind == "collector":
        run = collector(Options(Path(folder), UpSettings()), listener)
    relax_garbage_collection()
    print(url_of(listener), flush=True)
    if run:
        run(stop)
    else:
        uvloop.run(serve(empty, listener, stop))


if __name__ == "__main__":
    main(*sys.argv[1:])
