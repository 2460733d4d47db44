"""What the target holds, kept beside it in a table of names and values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self
from uuid import uuid4

import msgspec

from piste import disk

FORMAT = 1
VERSION = "version"


class Mark(msgspec.Struct, frozen=True):
    """A partition of the lake, as it was when it was sent."""

    files: str
    checksum: str
    rows: int
    left_out: int = 0
    """Rows that the warehouse cannot hold."""
    cut: bool = False
    """Whether long text was cut, so that sending it again with `cut` would add no row."""


@dataclass(frozen=True)
class State:
    source: str
    """The lake table's id."""
    id: str = field(default_factory=lambda: uuid4().hex[:12])
    version: int = 0
    """Counts the commits."""
    marks: dict[str, Mark] = field(default_factory=dict)
    """By partition key."""

    @classmethod
    def parse(cls, rows: Iterable[tuple[str, str]], table: str) -> Self | None:
        """None if the rows are not a state."""
        values = dict(rows)
        if not {"format", "source", "id", VERSION} <= values.keys():
            return None
        disk.check_format(table, int(values["format"]), FORMAT)
        marks = {
            key: msgspec.json.decode(value, type=Mark)
            for key, value in values.items()
            if key.startswith("{")
        }
        return cls(values["source"], values["id"], int(values[VERSION]), marks)

    def rows(self) -> dict[str, str]:
        head = {"format": FORMAT, "source": self.source, "id": self.id, VERSION: self.version}
        return {name: str(value) for name, value in head.items()} | {
            key: msgspec.json.encode(mark).decode() for key, mark in self.marks.items()
        }

    def staging_name(self) -> str:
        """A new name for rows that can be committed on top of this version only."""
        return f"piste_{self.id}_{self.version}_{uuid4().hex[:12]}"

    def staged_for(self, name: str) -> int | None:
        """The version in a `staging_name` of this export's, or None for any other name."""
        version = name.removeprefix(f"piste_{self.id}_").partition("_")[0]
        return int(version) if name.startswith("piste_") and version.isdecimal() else None
