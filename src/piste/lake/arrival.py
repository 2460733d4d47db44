"""A batch of enriched lines on its way into `events`."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction
from msgspec.structs import astuple

from piste.iglu.columns import Struct, Type
from piste.lake import events, shares
from piste.lake.atomic import Lines
from piste.lake.once import stamped
from piste.lake.placement import EVENT_PREFIX, Versions
from piste.lake.table import Table
from piste.model import clock
from piste.model.bad_row import FailureType, Json, bad_row
from piste.model.erased import ERASED
from piste.model.event import Event
from piste.workers import Workers

# A line for an erased record to be counted by. It is never loaded.
_STAND_IN = "\t".join(astuple(Event(event_id="erased", collector_tstamp=clock.to_text(0)))).encode()
# Every row takes room in each field of each kind of event in its batch: about 6 bytes, if null.
MOST_CELLS = 20_000_000
_NAMES_THE_SCHEMA = ("event_vendor", "event_name", "event_format", "event_version")


class Arrival:
    def __init__(
        self,
        records: Sequence[bytes],
        versions: Versions,
        schema: pa.Schema,
        workers: Workers[shares.Share] | None,
    ) -> None:
        """`schema` is the table's, for the workers to convert to."""
        self._records, self._versions = records, versions
        self.lines = lines = Lines([_STAND_IN if it == ERASED else it for it in records])
        self.erased = {row for row, at in enumerate(lines.positions) if records[at] == ERASED}
        """The rows that stand in for records which an erasure has removed."""
        self.bad_rows = [_parsing_error(records[at], why) for at, why in lines.damaged.items()]
        self._kinds = _kinds(lines)
        self._most_rows = max(1, MOST_CELLS // _width(self._kinds, versions))
        self.is_too_wide = len(lines) > self._most_rows
        """Whether to call `write_in_parts`, since `rows` would take too much memory."""

        shared = None
        if workers and not (self.bad_rows or self.erased or self.is_too_wide):
            shared = shares.convert(workers, versions, records, schema)
        self.keys = shared.keys if shared else lines.event_keys()
        self._converted = (schema, shared.rows) if shared else None

    def rows(self, schema: pa.Schema) -> pa.Table:
        """They are converted again only if the table's columns have changed."""
        if not self._converted or self._converted[0] != schema:
            self._converted = schema, events.event_rows(self.lines, self._versions, schema)
        return self._converted[1]

    def write_in_parts(self, table: Table, fresh: Sequence[int], stamp: int) -> list[AddAction]:
        """With each kind of event together, a part needs few of the columns."""
        kinds, files = self._kinds.to_pylist(), []
        ordered = sorted(fresh, key=lambda row: kinds[row] or "")
        for start in range(0, len(ordered), self._most_rows):
            part = ordered[start : start + self._most_rows]
            lines = Lines([self._records[self.lines.positions[row]] for row in part])
            rows = events.event_rows(lines, self._versions, table.schema)
            keys = [self.keys[row] for row in part]
            table.evolve(rows.schema)
            files += table.write(stamped(rows, "event_key", keys, range(len(part)), stamp))
        return files


def _kinds(lines: Lines) -> pa.StringArray:
    """For each self-describing event, the path of its schema."""
    paths = pc.binary_join_element_wise(*map(lines.text, _NAMES_THE_SCHEMA), "/")
    return pc.if_else(pc.equal(lines.text("event"), "unstruct"), paths, None)


def _width(kinds: pa.StringArray, versions: Versions) -> int:
    """About how many fields their columns have in all, and at least one."""
    paths = kinds.drop_null().unique().to_pylist()
    found = filter(None, (versions.get(f"iglu:{path}", EVENT_PREFIX) for path in paths))
    return max(1, sum({version.owner: _fields(version.type) for version in found}.values()))


def _fields(column: Type) -> int:
    """A null list takes no room for its items."""
    if isinstance(column, Struct):
        return sum(_fields(field.type) for field in column.fields.values())
    return 1


def _parsing_error(line: bytes, failure: Json) -> bytes:
    text = line.decode(errors="backslashreplace")
    return bad_row(FailureType.LOADER_PARSING, "loader", failure, text)
