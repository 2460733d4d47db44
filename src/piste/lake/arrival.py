"""A batch of enriched lines on its way into `events`. It touches no table."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import astuple

from piste.lake import events, shares
from piste.lake.atomic import Lines
from piste.lake.placement import Versions
from piste.model import clock
from piste.model.bad_row import FailureType, Json, bad_row
from piste.model.erased import ERASED
from piste.model.event import Event
from piste.workers import Workers

# A line for an erased record to be counted by. It is never loaded.
_STAND_IN = "\t".join(astuple(Event(event_id="erased", collector_tstamp=clock.to_text(0)))).encode()


class Arrival:
    def __init__(
        self,
        records: Sequence[bytes],
        versions: Versions,
        schema: pa.Schema,
        workers: Workers[shares.Share] | None,
    ) -> None:
        """`schema` is the table's, for the workers to convert to."""
        self._versions = versions
        self.lines = lines = Lines([_STAND_IN if it == ERASED else it for it in records])
        self.erased = {row for row, at in enumerate(lines.positions) if records[at] == ERASED}
        """The rows that stand in for records which an erasure has removed."""
        self.bad_rows = [_parsing_error(records[at], why) for at, why in lines.damaged.items()]

        shared = None
        if workers and not self.bad_rows and not self.erased:
            shared = shares.convert(workers, versions, records, schema)
        self.keys = shared.keys if shared else lines.event_keys()
        self._converted = (schema, shared.rows) if shared else None

    def rows(self, schema: pa.Schema) -> pa.Table:
        """They are converted again only if the table's columns have changed."""
        if not self._converted or self._converted[0] != schema:
            self._converted = schema, events.event_rows(self.lines, self._versions, schema)
        return self._converted[1]


def _parsing_error(line: bytes, failure: Json) -> bytes:
    text = line.decode(errors="backslashreplace")
    return bad_row(FailureType.LOADER_PARSING, "loader", failure, text)
