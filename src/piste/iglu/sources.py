"""The places that hold schemas."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import urllib3

from piste import disk
from piste.config import read_json
from piste.errors import PisteError
from piste.iglu.builtin import SCHEMAS
from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey

IGLU_CENTRAL = "https://iglucentral.com"

_TIMEOUT = urllib3.Timeout(connect=2, read=4)
# A second try covers a kept-alive connection that the server has closed.
_RETRIES = urllib3.Retry(
    total=3, connect=0, read=1, status=0, remove_headers_on_redirect=["apikey"]
)
_ENDINGS = ("", ".json", ".JSON")
_MAX_SCHEMA_BYTES = 1 << 20
_FIRST_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 60.0
_PUBLIC_NOT_FOUND_SECONDS = 60.0
MAX_UNKNOWN_A_MINUTE = 200
"""One request can name thousands of made-up schemas, and every event waits while we ask."""


class UnreachableError(Exception):
    """The source could not say whether it has the schema."""


class Source(Protocol):
    name: str

    def fetch(self, key: SchemaKey) -> Schema | None:
        """Return the schema, or None if it is not there. Raises `UnreachableError`."""

    def holds_vendor(self, vendor: str) -> bool:
        """Whether this vendor is the user's own, and so none of a public registry's business."""


class BuiltIn:
    name = "Piste built-in"

    def fetch(self, key: SchemaKey) -> Schema | None:
        return SCHEMAS.get(key.uri)

    def holds_vendor(self, vendor: str) -> bool:
        return False


class Folder:
    """A static registry on disk: its root, or the `schemas` folder inside that."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise PisteError(
                f"The schema folder {path} does not exist. "
                "Name a folder that holds VENDOR/NAME/jsonschema/VERSION files."
            )
        self.name = str(path)
        self._roots = (path / "schemas", path)

    def fetch(self, key: SchemaKey) -> Schema | None:
        for file in (root / (key.path + end) for root in self._roots for end in _ENDINGS):
            if _exists(file):
                try:
                    return _as_schema(read_json(file), file)
                except PisteError as error:
                    raise UnreachableError(str(error)) from error
        return None

    def holds_vendor(self, vendor: str) -> bool:
        return any(_exists(root / vendor) for root in self._roots)


class Registry:
    """An Iglu Server or a static registry over HTTP.

    After a failure it is left alone for a while, so an outage costs one time-out, not one each
    event or schema.
    """

    def __init__(
        self, name: str, uri: str, api_key: str | None = None, vendors: Sequence[str] = ()
    ) -> None:
        self.name = name
        self._uri = uri.rstrip("/")
        self._vendors = tuple(filter(None, vendors))
        headers = {"apikey": api_key} if api_key else None
        self._http = urllib3.PoolManager(headers=headers, timeout=_TIMEOUT, retries=_RETRIES)
        self._outage = ""
        self._pause = 0.0
        self._retry_at = 0.0
        self._unknown: set[SchemaKey] = set()
        self._minute_ends = 0.0

    def fetch(self, key: SchemaKey) -> Schema | None:
        if time.monotonic() < self._retry_at:
            raise UnreachableError(self._outage)
        if time.monotonic() > self._minute_ends:
            self._unknown, self._minute_ends = set(), time.monotonic() + 60
        if len(self._unknown) >= MAX_UNKNOWN_A_MINUTE:
            raise UnreachableError(f"not asked, after {MAX_UNKNOWN_A_MINUTE} unknown schemas")
        url = f"{self._uri}/schemas/{key.path}"
        try:
            with self._http.request("GET", url, preload_content=False) as response:
                status, body = response.status, response.read(_MAX_SCHEMA_BYTES)
        except urllib3.exceptions.HTTPError as error:
            reason = getattr(error, "reason", error)
            raise self._down(f"no answer ({type(reason).__name__})") from error
        if status >= 500 or status == 429:
            raise self._down(f"status {status}")
        self._pause = 0.0
        if status == 404:
            self._unknown.add(key)
            return None
        if status != 200:
            raise UnreachableError(f"status {status}")
        try:
            return _as_schema(json.loads(body), "the answer")
        except (ValueError, RecursionError) as error:
            raise UnreachableError("the answer is not JSON of at most 1 MiB") from error

    def holds_vendor(self, vendor: str) -> bool:
        return vendor.startswith(self._vendors)

    def _down(self, outage: str) -> UnreachableError:
        self._outage = outage
        self._pause = min(2 * self._pause or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self._retry_at = time.monotonic() + self._pause
        return UnreachableError(outage)


class Public:
    """A public registry. Its schemas never change, so each is fetched once and kept on disk."""

    def __init__(
        self, registry: Source, cache: Path, own_sources: Sequence[Source], vendors: Sequence[str]
    ) -> None:
        """`vendors` are prefixes that are public, even if one of `own_sources` holds them too."""
        self.name = registry.name
        self._registry = registry
        self._cache = cache
        self._own_sources = own_sources
        self._vendors = ("com.snowplowanalytics", *filter(None, vendors))
        self._absent: set[SchemaKey] = set()
        self._forget_absent_at = 0.0

    def fetch(self, key: SchemaKey) -> Schema | None:
        public = key.vendor.startswith(self._vendors)
        if not public and any(source.holds_vendor(key.vendor) for source in self._own_sources):
            return None
        file = self._cache / key.path
        with suppress(PisteError, UnreachableError):  # Absent or torn: fetch it again.
            return _as_schema(read_json(file), file)
        if time.monotonic() > self._forget_absent_at:
            self._absent.clear()
            self._forget_absent_at = time.monotonic() + _PUBLIC_NOT_FOUND_SECONDS
        if key in self._absent:
            return None
        schema = self._registry.fetch(key)
        if schema is None:
            self._absent.add(key)
        else:
            with suppress(OSError):  # A full disk only costs the cache.
                disk.write(file, json.dumps(schema))
        return schema

    def holds_vendor(self, vendor: str) -> bool:
        return False


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # An event may name a schema that is too long to be a file name.
        return False


def _as_schema(value: object, origin: object) -> Schema:
    if not isinstance(value, dict):
        raise UnreachableError(f"{origin} is not a JSON object")
    return value
