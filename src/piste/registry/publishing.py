"""Whether a valid schema may join the versions that are already published."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from piste.iglu import history
from piste.iglu.described import SUPERSEDES
from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey
from piste.registry import schemas
from piste.registry.database import Database
from piste.registry.replies import RefusedError
from piste.registry.schemas import Stored

Versions = Mapping[SchemaKey, Stored]


@dataclass(frozen=True)
class Upload:
    key: SchemaKey
    schema: Schema
    body: str
    """The schema without its labels, as it is to be stored."""
    public: bool
    forced: bool


def publish(database: Database, upload: Upload, *, patches_allowed: bool) -> bool:
    """Store the schema and say whether it replaced one, or raise `RefusedError`."""
    key = upload.key
    with database.write() as connection:
        versions = schemas.versions_of(connection, key)
        _check_visibility(upload, schemas.find(connection, (key.vendor, key.name)))
        if key in versions and not patches_allowed:
            raise RefusedError(409, "Schema already exists", hint="Publish it as a new version.")
        _check_order(key, versions)
        _check_superseded(upload, versions)
        if not upload.forced:
            _check_column(upload, versions)
        if key in versions:
            schemas.patch(connection, key, upload.body, upload.public)
        else:
            supersedes = upload.schema.get(SUPERSEDES, [])
            schemas.insert(connection, key, upload.body, upload.public, supersedes)
    return key in versions


def _check_visibility(upload: Upload, namesakes: Iterable[Stored]) -> None:
    if any(it.is_public != upload.public for it in namesakes if it.key != upload.key):
        wanted, present = ("public", "private") if upload.public else ("private", "public")
        raise RefusedError(
            409,
            f"Inconsistent schema availability. Cannot add {wanted} schema, "
            f"previous versions are {present}",
        )


def _check_order(key: SchemaKey, versions: Versions) -> None:
    later = key.at(key.revision + 1, 0)
    if key.addition and any(other._replace(addition=0) == later for other in versions):
        hint = f"{later.version} exists, so add to the latest revision."
        raise RefusedError(409, "The schema version is not sequential", hint=hint)
    if needed := history.missing_predecessor(key, versions):
        raise RefusedError(
            409,
            "Preceding SchemaVer in the group is missing, "
            "check that schemas published in proper order",
            hint=f"Publish {needed.version} first.",
        )


def _check_superseded(upload: Upload, versions: Versions) -> None:
    if fault := history.superseding_fault(upload.key, upload.schema, versions):
        raise RefusedError(409, fault)


def _check_column(upload: Upload, versions: Versions) -> None:
    model = [
        stored.schema()
        for key, stored in versions.items()
        if key.model == upload.key.model and key != upload.key
    ]
    if broken := history.column_break(upload.schema, model):
        instead = history.next_model(versions).version
        raise RefusedError(
            409,
            f"Breaking change: {broken}, so {upload.key.version} cannot share the lake column "
            f"of model {upload.key.model}. Publish it as {instead}",
            hint="To import an old history as it is, add force=true, or push with --force.",
            field=broken.path,
            publishAs=instead,
        )
