"""Trackers that send each request once, and time its acknowledgement."""

import asyncio
import re
import time
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

import uvloop

CONNECTIONS = 64


def send(url: str, requests: Iterable[bytes], per_second: float | None = None) -> list[float]:
    """The seconds to each 200. At a set rate they count from when the request was due."""

    async def all_clients() -> list[float]:
        start, numbered = time.perf_counter(), enumerate(requests)
        due = ((per_second and start + n / per_second, request) for n, request in numbered)
        waits = await asyncio.gather(*(_client(url, due) for _ in range(CONNECTIONS)))
        return [wait for some in waits for wait in some]

    return uvloop.run(all_clients())


async def _client(url: str, requests: Iterator[tuple[float | None, bytes]]) -> list[float]:
    address, waits = urlsplit(url), []
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    for due, request in requests:
        if due:
            await asyncio.sleep(due - time.perf_counter())
        start = min(due or float("inf"), time.perf_counter())
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
        waits.append(time.perf_counter() - start)
    writer.close()
    return waits
