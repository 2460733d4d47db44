"""The registry as a source of schemas for the other stages.

They read its database rather than its API, so they need no key and no running server.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection

from piste.errors import TransientError
from piste.iglu.sources import UnreachableError
from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey
from piste.registry import schemas
from piste.registry.database import Database
from piste.registry.settings import DatabaseSettings

_PAUSE_SECONDS = 5.0


class Published:
    name = "Piste registry"

    def __init__(self, settings: DatabaseSettings, data: Path) -> None:
        self._database = Database(settings, data)
        self._outage = ""
        self._retry_at = 0.0

    def fetch(self, key: SchemaKey) -> Schema | None:
        with self._connection() as connection:
            stored = schemas.get(connection, key)
        return stored.schema() if stored else None

    def holds_vendor(self, vendor: str) -> bool:
        with self._connection() as connection:
            return schemas.has_vendor(connection, vendor)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """After a failure the database is left alone, or each schema would cost a time-out."""
        if time.monotonic() < self._retry_at:
            raise UnreachableError(self._outage)
        try:
            with self._database.read() as connection:
                yield connection
        except TransientError as error:
            self._outage, self._retry_at = str(error), time.monotonic() + _PAUSE_SECONDS
            raise UnreachableError(self._outage) from error
