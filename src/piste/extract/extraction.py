"""`piste.extract`: a lazy table of the columns that a selection names."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from piste.errors import PisteError
from piste.extract import blocks, files, selection
from piste.extract.columns import Column, column
from piste.extract.damage import Damage
from piste.extract.files import PathLike
from piste.extract.scan import scan, schema_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

log = logging.getLogger(__name__)


def extract(
    paths: PathLike | Iterable[PathLike],
    select: str | Iterable[str] | None = None,
    *,
    where: str | None = None,
    limit: int | None = None,
    bad_rows: PathLike | None = None,
) -> "Extraction":
    """Name columns of enriched TSV files. Nothing is read until the result is used.

    `paths` are files, folders or globs, here or at URLs.
    `select` is as in `"app_id, context.data.genre AS genre"`,
    and all 131 fields by default. `where` is a DuckDB condition. A damaged line raises
    `PisteError`, unless `bad_rows` names a file to set it aside in.
    """
    columns = [column(item) for item in selection.parse("*" if select is None else select)]
    return Extraction(files.find(paths), columns, where, limit, bad_rows)


class Extraction:
    """Rows that are read afresh for each use. DuckDB, Polars and Arrow take it as a table."""

    def __init__(
        self,
        sources: list[files.Source],
        columns: Sequence[Column],
        where: str | None = None,
        limit: int | None = None,
        bad_rows: PathLike | None = None,
    ) -> None:
        self.files = sources
        self.schema: pa.Schema = schema_of(columns)
        self._columns, self._limit = columns, limit
        self._bad_rows = None if bad_rows is None else Path(bad_rows).expanduser()
        self.size = files.total_size(sources)
        """Of the files as stored, or None if any is a pipe."""
        self._drained = False
        self._filter: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda rows: rows
        if where is not None:
            from piste.extract.where import Where  # DuckDB is loaded only for those who use it.

            condition = Where(where, columns)
            self._columns, self._filter = condition.columns, condition.filter
        if limit is not None and limit < 0:
            raise PisteError(f"The limit is {limit}. Give 0 or more.")
        if self._bad_rows:
            files.refuse_to_overwrite(self._bad_rows, sources)

    def __repr__(self) -> str:
        columns = ", ".join(f"{field.name}: {field.type}" for field in self.schema)
        return f"<Extraction of {len(self.files)} file(s): {columns}>"

    def batches(
        self, progress: blocks.Progress | None = None
    ) -> Generator[pa.RecordBatch, None, None]:
        """The rows, in the order of the files."""
        if self._drained:
            raise PisteError("A pipe can be read only once. Keep its rows with to_arrow().")
        self._drained = self.size is None
        wanted = self._limit
        results = scan(blocks.read(self.files, progress), self._columns)
        with self._damage_handler() as set_aside, closing(results):
            while wanted != 0 and (result := next(results, None)) is not None:
                if isinstance(result, Damage):
                    set_aside(result)
                elif rows := self._filter(result)[:wanted]:
                    wanted = wanted and wanted - len(rows)
                    yield rows

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def to_pandas(self) -> Any:
        """A DataFrame with Arrow's types, in which a null does not turn integers into floats."""
        pandas = _library("pandas")
        return self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype)

    def to_polars(self) -> Any:
        """A DataFrame. For a lazy one, pass this object to `polars.scan_arrow_c_stream`."""
        return _library("polars").from_arrow(self.to_arrow())

    def sql(self, query: str) -> "DuckDBPyRelation":
        """Stream the rows through DuckDB SQL, in which they are `events`. Times are in UTC."""
        from piste.lake.sql import open_duckdb

        return open_duckdb().register("events", self).sql(query)

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = chain.from_iterable(_without_traceback(self.batches()))
        reader = pa.RecordBatchReader.from_batches(self.schema, batches)
        return reader.__arrow_c_stream__(requested_schema)

    @contextmanager
    def _damage_handler(self) -> Iterator[Callable[[Damage], None]]:
        if self._bad_rows is None:
            yield _stop
            return
        count = 0

        def set_aside(damage: Damage) -> None:
            nonlocal count
            count += 1
            output.write(damage.bad_row("extract") + b"\n")
            if damage.ends_file:
                log.warning("%s.", damage)

        try:
            # A reader that stops early has not failed, and is owed the lines skipped so far.
            with files.whole(self._bad_rows) as output, suppress(GeneratorExit):
                yield set_aside
        except OSError as error:
            raise files.cannot_write(self._bad_rows, error) from error
        if count:
            log.warning("Damaged lines set aside in %s: %d", self._bad_rows, count)


def _stop(damage: Damage) -> None:
    raise PisteError(
        f"{damage}. To set damaged lines aside and go on, "
        "add --bad-rows FILE (in Python, bad_rows=FILE)."
    )


def _without_traceback(
    batches: Generator[pa.RecordBatch, None, None],
) -> Iterator[Iterable[pa.RecordBatch]]:
    """Arrow puts the Python frames that an error left into its message, so it must leave none."""
    try:
        yield from ([batch] for batch in batches)
    except PisteError as error:
        yield map(batches.throw, [PisteError(str(error))])  # A finished generator has no frame.


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise PisteError(f"This needs {name}. Install it with: pip install {name}") from error
