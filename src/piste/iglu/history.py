"""The rules between the versions of one schema."""

from collections.abc import Collection, Mapping, Sequence

from piste.iglu import columns, described
from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey


def missing_predecessor(key: SchemaKey, versions: Collection[SchemaKey]) -> SchemaKey | None:
    """The version that must come first, if `key` would leave a gap."""
    if key.addition:
        needed = key.at(key.revision, key.addition - 1)
        present = needed in versions
    elif key.revision:
        needed = key.at(key.revision - 1, 0)
        present = any(other._replace(addition=0) == needed for other in versions)
    else:
        needed = key._replace(model=key.model - 1)
        present = key.model == 1 or any(other.model == needed.model for other in versions)
    return None if present else needed


def next_model(versions: Collection[SchemaKey]) -> SchemaKey:
    latest = max(versions)
    return latest._replace(model=latest.model + 1).at(0, 0)


def column_break(schema: Schema, model: Sequence[Schema]) -> columns.BreakingChangeError | None:
    """Why the loader could not put `schema` in the column of these versions, given in order."""
    if shared := columns.merge_versions(map(columns.column_type, model)):
        try:
            columns.merge(shared, columns.column_type(schema))
        except columns.BreakingChangeError as error:
            return error
    return None


def superseding_fault(
    key: SchemaKey, schema: Schema, versions: Collection[SchemaKey]
) -> str | None:
    """Why `schema` may not supersede the versions that it lists, in Iglu Server's words."""
    listed = [described.with_version(key, it) for it in schema.get(described.SUPERSEDES, [])]
    if any(other not in versions for other in listed):
        return "Superseded schema version(s) do not exist"
    if any(other and other >= key for other in listed):
        return "Superseded schema version(s) must be below the superseding version"
    return None


def superseding(claims: Mapping[SchemaKey, Collection[SchemaKey]]) -> dict[SchemaKey, SchemaKey]:
    """From what each version says it supersedes, the version that stands in for each.

    Clients follow one hop only, so a chain is collapsed to its highest end.
    """
    successors: dict[SchemaKey, SchemaKey] = {}
    # From the highest down, so that each claimant's own successor is already settled.
    for key in sorted(claims, reverse=True):
        end = successors.get(key, key)
        for superseded in claims[key]:
            successors[superseded] = max(end, successors.get(superseded, end))
    return successors
