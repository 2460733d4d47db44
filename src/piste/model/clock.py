"""Epoch milliseconds as Snowplow's formats spell them."""

import time
from functools import lru_cache

EARLIEST = -62_167_219_200_000
"""The first millisecond of year 0."""
LATEST = 253_402_300_799_999
"""The last millisecond of year 9999."""

_SECONDS = [f"{seconds:02}" for seconds in range(60)]
_MILLISECONDS = [f".{millis:03}" for millis in range(1000)]


def now() -> int:
    return time.time_ns() // 1_000_000


def to_text(millis: int) -> str:
    """As in TSV: `2024-03-10 12:00:00.000`."""
    seconds = millis // 1000
    return f"{_minute(seconds // 60)}{_SECONDS[seconds % 60]}{_MILLISECONDS[millis % 1000]}"


def to_iso(millis: int) -> str:
    """As in bad rows: `2024-03-10T12:00:00.000Z`."""
    return to_text(millis).replace(" ", "T") + "Z"


@lru_cache(maxsize=4096)
def _minute(minutes: int) -> str:
    # Not datetime, which has no year 0.
    return "{:04}-{:02}-{:02} {:02}:{:02}:".format(*time.gmtime(minutes * 60))
