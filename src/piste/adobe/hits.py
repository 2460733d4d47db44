"""Streams a delivery's hits into Parquet files, on several threads, in bounded memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Self

import pyarrow as pa
from deltalake.transaction import AddAction

from piste.adobe import text
from piste.adobe.store import Record
from piste.errors import PisteError
from piste.lake.files import FileWriter
from piste.lake.privacy.erasures import Erased
from piste.threads import map_ahead

THREADS = min(pa.cpu_count(), 8)
_FILE_BYTES = 96 << 20


class HitWriter:
    """Files are in no table until committed, and are deleted if the block fails."""

    def __init__(
        self,
        files: FileWriter,
        record: Record,
        encoding: str,
        erased: Erased,
        advance: Callable[[int], None],
    ) -> None:
        self._erased = erased
        self._files, self._record, self._encoding, self._advance = files, record, encoding, advance
        self._pool = ThreadPoolExecutor(THREADS)
        self._parsers: dict[tuple[str, ...], text.Parser] = {}
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._writes: list[Future[AddAction]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._pool.shutdown()
        if failure:
            written = [done.result() for done in self._writes if not done.exception()]
            self._files.folder.delete(file.path for file in written)

    def add(self, content: IO[bytes], names: Sequence[str]) -> int:
        """Take one file's hits, and return how many there were."""
        parser = self._parsers.setdefault(tuple(names), text.Parser(names, self._encoding))
        blocks, count = text.without_header(text.blocks(content), names), 0
        try:
            for rows in map_ahead(self._pool, parser.parse, blocks, 2 * THREADS + 1):
                text.refuse_if_resaved(rows)
                self._hold(rows)
                count += len(rows)
        except text.WrongWidthError as wrong:
            raise PisteError(
                f"hit {count + wrong.row} has {wrong.fields} fields, and there are {len(names)} "
                "columns. Check column_headers.tsv or schema.columns, or have it sent again."
            ) from None
        return count

    def finish(self) -> list[AddAction]:
        self._flush()
        return [write.result() for write in self._writes]

    def _hold(self, rows: pa.Table) -> None:
        self._held.append(rows)
        self._held_bytes += rows.get_total_buffer_size()
        self._advance(len(rows))
        if self._held_bytes >= _FILE_BYTES:
            self._flush()

    def _flush(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        if any(map(len, held)):
            if len(self._writes) > 1:
                self._writes[-2].result()  # Or a slow disk would let parsed rows pile up.
            self._writes.append(self._pool.submit(self._write, held))

    def _write(self, held: list[pa.Table]) -> AddAction:
        rows = self._erased.without(pa.concat_tables(held, promote_options="default"))
        for name in ("suite", "delivery"):
            value = pa.scalar(getattr(self._record, name), pa.string())
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        return self._files.write_file([rows], {"file_date": str(self._record.file_date)})
