"""Published schemas, as rows and as documents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from piste.iglu import described, history
from piste.iglu.described import META, SUPERSEDED_BY, SUPERSEDES
from piste.iglu.validator import Schema
from piste.model import clock, jsontext
from piste.model.schema_key import SchemaKey
from piste.registry.database import SCHEMAS, KeyStart, generation, matching, rows_under

_decode_lazily = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True)
class Stored:
    key: SchemaKey
    created_at: int
    updated_at: int
    is_public: bool
    supersedes: list[str]
    superseded_by: str | None
    body: str

    def canonical(self) -> dict[str, Any]:
        """For encoding only: the body's values stay JSON text, so that numbers keep every digit."""
        return {"$schema": META, **self._labels(), **_decode_lazily(self.body)}

    def with_metadata(self) -> dict[str, Any]:
        own = {"metadata": metadata(self)}
        return self._labels() | own | _decode_lazily(self.body) | own

    def schema(self) -> Schema:
        """As a client would parse it."""
        return msgspec.json.decode(jsontext.encode(self.canonical()), type=Schema)

    def _labels(self) -> dict[str, Any]:
        labels = {
            SUPERSEDED_BY: self.superseded_by,
            SUPERSEDES: self.supersedes,
            "self": described.self_of(self.key),
        }
        return {name: value for name, value in labels.items() if value}


def metadata(record: Stored | sa.Row[Any]) -> dict[str, Any]:
    return {
        "createdAt": clock.to_iso(record.created_at),
        "updatedAt": clock.to_iso(record.updated_at),
        "isPublic": record.is_public,
    }


def find(connection: Connection, start: KeyStart) -> Iterator[Stored]:
    """The schemas whose key starts with these parts, in the order of their first publication."""
    for row in sorted(rows_under(connection, SCHEMAS, start), key=lambda row: row.generation):
        yield Stored(
            SchemaKey(*row[: len(SchemaKey._fields)]),
            row.created_at,
            row.updated_at,
            row.is_public,
            row.supersedes.split(),
            row.superseded_by,
            row.body,
        )


def get(connection: Connection, key: SchemaKey) -> Stored | None:
    return next(find(connection, key), None)


def versions_of(connection: Connection, key: SchemaKey) -> dict[SchemaKey, Stored]:
    found = find(connection, (key.vendor, key.name, key.format))
    return {stored.key: stored for stored in sorted(found, key=lambda stored: stored.key)}


def count_by_vendor(connection: Connection) -> dict[str, int]:
    query = sa.select(SCHEMAS.c.vendor, sa.func.count()).group_by(SCHEMAS.c.vendor)
    return dict(connection.execute(query).all())


def has_vendor(connection: Connection, vendor: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(matching(SCHEMAS, (vendor,))))))


def insert(
    connection: Connection, key: SchemaKey, body: str, public: bool, supersedes: Sequence[str]
) -> None:
    now = clock.now()
    row = {"created_at": now, "updated_at": now, "is_public": public, "body": body}
    row |= {"generation": generation(connection), "supersedes": " ".join(supersedes)}
    connection.execute(SCHEMAS.insert(), key._asdict() | row)
    if supersedes:
        _settle_superseding(connection, key)


def patch(connection: Connection, key: SchemaKey, body: str, public: bool) -> None:
    _update(connection, key, body=body, is_public=public, updated_at=clock.now())


def delete(connection: Connection, key: SchemaKey) -> None:
    connection.execute(SCHEMAS.delete().where(matching(SCHEMAS, key)))
    _settle_superseding(connection, key)


def _settle_superseding(connection: Connection, key: SchemaKey) -> None:
    versions = versions_of(connection, key)
    successors = history.superseding(
        {
            claimant: [other for other in versions if other.version in stored.supersedes]
            for claimant, stored in versions.items()
            if stored.supersedes
        }
    )
    for other, stored in versions.items():
        successor = successors[other].version if other in successors else None
        if successor != stored.superseded_by:
            _update(connection, other, superseded_by=successor)


def _update(connection: Connection, key: SchemaKey, **values: object) -> None:
    connection.execute(SCHEMAS.update().where(matching(SCHEMAS, key)).values(values))
