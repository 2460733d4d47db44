"""A DuckDB condition on extracted rows."""

import re
from collections.abc import Sequence

import duckdb
import pyarrow as pa

from piste.errors import PisteError
from piste.extract import selection
from piste.extract.columns import Column, column
from piste.extract.scan import schema_of
from piste.lake.sql import open_duckdb
from piste.model.event import FIELDS

_ROW = "_piste_row"


class Where:
    def __init__(self, condition: str, selected: Sequence[Column]) -> None:
        """The condition may use the selected columns and any atomic field. It is checked now."""
        self._condition = condition
        self._schema = schema_of(selected)
        self._connection = open_duckdb()
        words = re.findall(r"\w+", re.sub(r"'[^']*'", "", condition).lower())
        names = set(words).intersection(FIELDS).difference(map(str.lower, self._schema.names))
        self.columns = [*selected, *(column(selection.field_item(name)) for name in sorted(names))]
        """What must be read to test a row."""
        self.filter(pa.RecordBatch.from_pylist([], schema_of(self.columns)))

    def filter(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        # Only the rows' numbers come back, so no value changes type on its way through DuckDB.
        numbered = pa.table(rows).append_column(_ROW, pa.arange(0, len(rows)))
        try:
            passed = self._connection.from_arrow(numbered).filter(self._condition)
            numbers = passed.project(_ROW).to_arrow_table()[_ROW].combine_chunks().sort()
        except duckdb.Error as error:
            raise PisteError(
                f"Cannot test {self._condition!r}: {error}\n"
                "A condition is DuckDB SQL over atomic fields and selected columns. "
                "To test a path, select it and name it with AS."
            ) from error
        return rows.select(self._schema.names).take(numbers)
