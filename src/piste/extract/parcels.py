"""The part of an import that any process can do: it sorts an archive's lines into commits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from piste.extract.batch import Batch
from piste.extract.blocks import Block, gather
from piste.extract.damage import Damage, Ledger
from piste.extract.sdk import JSON_FIELDS
from piste.lake.atomic import Lines
from piste.lake.privacy.erasures import Erased

MOST_DAMAGES = 20_000


@dataclass
class Findings:
    schemas: set[tuple[str, str]] = field(default_factory=set)
    """The URI of each schema in use, after the field that it was found in."""
    broken_json: list[str] = field(default_factory=list)
    """The files that had some, once for each block."""


@dataclass
class Parcel:
    events: list[bytes] = field(default_factory=list)
    damages: list[Damage] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    size: int = 0
    lines: int = 0
    """Blank ones too."""

    def among(self, erased: Erased) -> pa.ChunkedArray:
        """Which of its events are an erased person's."""
        return erased.among_lines(Lines(self.events))


def pack(blocks: Iterable[Block], size: int) -> Iterator[Parcel]:
    """Parcels of about `size` bytes. The same blocks always give the same parcels."""
    ledger, parcel = Ledger(), Parcel()
    for block in gather(blocks):
        lines = Lines([]) if block.fault else Lines.of_block(block.data, JSON_FIELDS)
        batch = Batch(lines, ())
        parcel.findings.schemas |= {
            (name, value.schema)
            for name in JSON_FIELDS
            for row in batch.values(name)
            for value in row
        }
        broken = (block.place(lines.positions[row])[0] for row in sorted(batch.failures))
        parcel.findings.broken_json += dict.fromkeys(broken)
        parcel.events += (block.lines[position] for position in lines.positions)
        parcel.damages += ledger.enter(block, len(lines), lines.damaged).values()
        parcel.size += len(block.data)
        parcel.lines += len(lines) + len(lines.damaged)
        if parcel.size >= size or len(parcel.damages) >= MOST_DAMAGES:
            yield parcel
            parcel = Parcel()
    if parcel.size or parcel.damages:
        yield parcel
