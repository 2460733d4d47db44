"""A checksum of rows that ignores their order, their files, and fields that are null.

So neither compaction nor a new column changes it. Another DuckDB may hash differently, which
only sends a rewritten partition once more.
"""

import zlib
from collections.abc import Iterable, Sequence

import duckdb
import pyarrow as pa

from piste.lake import sql


class Checksum:
    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db
        self._sum = 0

    def __str__(self) -> str:
        return f"{self._sum % 2**64:016x}"

    def add(self, rows: pa.Table) -> None:
        used = rows.select([n for n, column in enumerate(rows) if column.null_count < len(rows)])
        if not used.num_columns:
            return
        hashed = _fields(((sql.name(field.name), field) for field in used.schema), 0)
        self._db.register("given", used)
        query = f"SELECT sum(if(h = 0, 0, hash(h))) FROM (SELECT {hashed} AS h FROM given)"
        self._sum += self._db.execute(query).fetchall()[0][0]
        self._db.unregister("given")


def _fields(fields: Iterable[tuple[str, pa.Field]], depth: int) -> str:
    return _xor(
        [
            _value(value, field.type, zlib.crc32(field.name.encode()), depth)
            for value, field in fields
        ]
    )


def _value(value: str, kind: pa.DataType, salt: int, depth: int) -> str:
    if pa.types.is_struct(kind):
        inner = _fields(((f"{value}[{sql.text(field.name)}]", field) for field in kind), depth)
    elif pa.types.is_list(kind):
        item = _value(f"item{depth}", kind.value_type, 1, depth + 1)
        inner = f"hash(len({value}), list_transform({value}, lambda item{depth}: {item}))"
    else:
        inner = f"hash({value})"
    return f"CASE WHEN {value} IS NULL THEN 0::UBIGINT ELSE hash(xor({inner}, {salt}::UBIGINT)) END"


def _xor(terms: Sequence[str]) -> str:
    """As a balanced tree: a chain of a thousand columns would nest too deep."""
    middle = len(terms) // 2
    return f"xor({_xor(terms[:middle])}, {_xor(terms[middle:])})" if middle else terms[0]
