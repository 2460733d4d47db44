"""Which shards may be read, and from where. A shard waits until its parents are finished."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from piste.streams.backends.kinesis.checkpoints import FINISHED, OLDEST, Checkpoint

Family = Mapping[str, list[str]]
"""Each shard's parents, oldest shard first. A parent that has expired is no longer a key."""


def list_shards(kinesis: Any, stream: str) -> Family:
    page = kinesis.list_shards(StreamName=stream)
    shards = page["Shards"]
    while token := page.get("NextToken"):
        page = kinesis.list_shards(NextToken=token)  # The name may not come with a token.
        shards += page["Shards"]
    return {
        shard["ShardId"]: [
            shard[key] for key in ("ParentShardId", "AdjacentParentShardId") if shard.get(key)
        ]
        for shard in sorted(shards, key=lambda shard: shard["ShardId"])
    }


def first_checkpoints(
    family: Family, saved: Mapping[str, Checkpoint], start: datetime | None
) -> dict[str, Checkpoint]:
    """Where to begin in each shard that has no checkpoint yet, parents first."""
    # The Kinesis Client Library deletes a shard's row once it has moved on to the children.
    left_behind: set[str] = set()
    for shard in reversed(list(family)):
        if shard in left_behind or (shard in saved and _has_begun(saved[shard])):
            left_behind.update(family[shard])

    initial = Checkpoint("AT_TIMESTAMP", int(start.timestamp() * 1000)) if start else OLDEST
    known = dict(saved)
    for shard, parents in family.items():
        if shard in saved:
            continue
        if shard in left_behind:
            known[shard] = FINISHED
        elif saved and parents:
            # Born since the group began, so none of it is skipped, unless its parents skip too.
            inherited = {known.get(parent, OLDEST) for parent in parents}
            waiting = all(checkpoint.mark == "AT_TIMESTAMP" for checkpoint in inherited)
            known[shard] = min(inherited) if waiting else OLDEST
        else:
            known[shard] = initial
    return {shard: checkpoint for shard, checkpoint in known.items() if shard not in saved}


def still_open(family: Family) -> set[str]:
    """A shard is closed only by giving it children, and they outlive it."""
    return set(family).difference(*family.values())


def is_ready(shard: str, family: Family, saved: Mapping[str, Checkpoint]) -> bool:
    return all(saved[parent] == FINISHED for parent in family[shard] if parent in family)


def _has_begun(checkpoint: Checkpoint) -> bool:
    return checkpoint.mark.isdigit() or checkpoint == FINISHED
