"""A line that cannot be read: where it is, why, and its bad row."""

from dataclasses import dataclass

from piste.errors import PisteError
from piste.model.bad_row import FailureType, Json, bad_row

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
            return f"the line has {count} fields, and an enriched event has 131, 125 or 108"
        (error,) = self.failure["errors"]
        if "key" not in error:
            return str(error["message"])
        value = error["value"]
        shown = repr(value[:_SHOWN_CHARACTERS]) + "..." * (len(value) > _SHOWN_CHARACTERS)
        return f"field {error['key']}: {shown if value else 'a value'} {error['message']}"


class DamagedLineError(PisteError):
    def __init__(self, damage: Damage) -> None:
        super().__init__(
            f"{damage}. To set damaged lines aside and go on, "
            "add --bad-rows FILE (in Python, bad_rows=FILE)."
        )
        self.damage = damage
