"""Talks to a registry: Piste's, or an Iglu Server."""

from contextlib import suppress
from typing import Any

import urllib3

from piste.errors import PisteError
from piste.iglu import described
from piste.iglu.validator import Schema
from piste.model import jsontext
from piste.model.schema_key import SchemaKey

_TIMEOUT = urllib3.Timeout(connect=5, read=60)
_MAX_DEPTH = 200


class Client:
    def __init__(self, url: str, key: str | None) -> None:
        if not url.startswith(("http://", "https://")):
            raise PisteError(f"{url} is not a registry's URL. Start it with http:// or https://.")
        self.url = url.rstrip("/").removesuffix("/api")
        self._key = {"apikey": key} if key else {}
        # No redirects, which would carry the key elsewhere.
        self._http = urllib3.PoolManager(timeout=_TIMEOUT, retries=False)

    def check_key(self) -> None:
        """A registry takes an unknown key for none, and would leave out private schemas unasked."""
        if self._key:
            with suppress(KeyError, TypeError):
                if self._request("GET", "meta/server", self._key)[1]["authInfo"]["schema"] is None:
                    raise PisteError(
                        f"{self.url} does not know this key. Give its own after the URL."
                    )

    def schemas(self) -> dict[SchemaKey, Schema]:
        """Every schema that the key may read, with fractions as `Decimal`."""
        found = {}
        for document in self._list("canonical", self._key):
            if (key := described.key_in(document)) is None:
                raise PisteError(f"{self.url} sent a schema without a valid self. Check the URL.")
            found[key] = document
        return found

    def public_uris(self) -> set[str]:
        return set(map(str, self._list("uri", {})))

    def put(
        self, key: SchemaKey, document: Schema, *, public: bool, force: bool
    ) -> tuple[int, Any]:
        query = f"isPublic={str(public).lower()}" + ("&force=true" if force else "")
        headers = self._key | {"Content-Type": "application/json"}
        return self._request("PUT", f"schemas/{key.path}?{query}", headers, document)

    def _list(self, representation: str, headers: dict[str, str]) -> list[Any]:
        status, listed = self._request("GET", f"schemas?repr={representation}", headers)
        if status >= 500:
            raise PisteError(f"{self.url} answered {status}. See its log, or try again later.")
        if status != 200 or not isinstance(listed, list):
            raise PisteError(
                f"{self.url} answered {status}, without a list of schemas. "
                "Check that it is a registry; that of piste up is on the admin port."
            )
        return listed

    def _request(
        self, method: str, path: str, headers: dict[str, str], document: Schema | None = None
    ) -> tuple[int, Any]:
        body = None if document is None else jsontext.encode(document)
        try:
            response = self._http.request(method, f"{self.url}/api/{path}", body, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise PisteError(
                f"No answer from {self.url} ({type(error).__name__}). "
                "Check the URL, and that the registry is running."
            ) from error
        try:
            return response.status, jsontext.decode_within(response.data, _MAX_DEPTH)
        except ValueError:
            return response.status, None
