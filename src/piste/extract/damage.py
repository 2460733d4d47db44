"""A line that cannot be read: where it is, why, and its bad row."""

from collections.abc import Mapping
from dataclasses import dataclass

from piste.extract.blocks import Block
from piste.extract.selection import ALIASES
from piste.lake.atomic import OLD_WIDTHS, unreadable
from piste.model.bad_row import FailureType, Json, bad_row
from piste.model.event import FIELDS

_SHOWN_CHARACTERS = 60


@dataclass(frozen=True, slots=True)
class Damage:
    file: str
    line: int
    text: bytes
    failure: Json
    """As in a loader_parsing_error."""
    ends_file: bool = False
    """Whether the rest of the file is lost with this line."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self._cause()}"

    def bad_row(self, stage: str) -> bytes:
        # A bad row is known by its payload, so a fault between two lines still needs one.
        payload = self.text.decode(errors="backslashreplace") or str(self)
        file = self.file.encode(errors="backslashreplace").decode()
        failure = self.failure | {"file": file, "line": self.line}
        return bad_row(FailureType.LOADER_PARSING, stage, failure, payload)

    def _cause(self) -> str:
        if self.failure["type"] == "NotTSV":
            return "the line has no tabs, so it is not enriched TSV"
        if count := self.failure.get("fieldCount"):
            if count > len(FIELDS) and b"\r" in self.text:
                return "its lines end in a bare carriage return: save it with LF or CRLF"
            return f"the line has {count} fields, and an enriched event has 131, 125 or 108"
        (error,) = self.failure["errors"]
        if "key" not in error:
            return str(error["message"])
        value = error["value"]
        shown = repr(value[:_SHOWN_CHARACTERS]) + "..." * (len(value) > _SHOWN_CHARACTERS)
        return f"field {error['key']}: {shown if value else 'a value'} {error['message']}"


class Ledger:
    """Counts the lines of blocks, taken in order, to say where each damaged one is."""

    def __init__(self) -> None:
        self._next_line = 1

    def enter(self, block: Block, rows: int, failures: Mapping[int, Json]) -> dict[int, Damage]:
        """`rows` lines were good. The rest are in `failures` by position, as the damage is."""
        first = 1 if block.opens_file else self._next_line
        count = block.parts[-1].data.count(b"\n") if block.parts else rows + len(failures)
        self._next_line = first + count
        if block.fault:
            return {0: Damage(block.file, first, block.data, unreadable(block.fault), True)}
        damages = {}
        for position, failure in sorted(failures.items()):
            if not _holds_no_event(line := block.lines[position]):
                file, before = block.place(position)
                damages[position] = Damage(file, first + before, line, failure)
        return damages


def _holds_no_event(line: bytes) -> bool:
    """Blank, or a header. One that names other columns is damage: the rows would be misread."""
    names = line.decode(errors="replace").lower().strip().split("\t")
    names = [ALIASES.get(name, name) for name in (name.strip('" ') for name in names)]
    return not line.strip() or (len(names) >= OLD_WIDTHS[0] and names == list(FIELDS)[: len(names)])
