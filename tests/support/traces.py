"""Decodes every file of a folder, as someone set on finding a value would."""

import base64
import re
import sqlite3
from contextlib import closing, suppress
from urllib.parse import unquote_to_bytes

import pyarrow as pa
import pyarrow.parquet as pq

from piste.lake.privacy import sealing
from piste.lake.privacy.key import FILE, Key
from piste.streams import chunks

_BASE64 = re.compile(rb"[A-Za-z0-9+/_-]{16,}")


def traces(folder, *values, unseal=True):
    """The files, relative to the folder, in which any of the values can be found."""
    key = None
    if unseal and (folder / FILE).exists():
        key = Key(bytes.fromhex((folder / FILE).read_text().strip()[-64:]))
    found = set()
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):  # Upkeep may be running.
            if any(holds(content, *values) for content in _contents(path, key)):
                found.add(str(path.relative_to(folder)))
    return found


def holds(content, *values, depth=3):
    """Thrift, msgpack and SQLite keep text as it is, in free pages and logs too."""
    content = content.encode() if isinstance(content, str) else content
    content = re.sub(rb"\0{2,}", b"\0", content)
    content += b"\0" + unquote_to_bytes(content) if b"%" in content else b""
    if any(value.encode() in content for value in values):
        return True
    decoded = []
    for run in set(_BASE64.findall(content)) if depth else ():
        standard = run.replace(b"-", b"+").replace(b"_", b"/")
        for start in range(4):  # What stands before it may look like base64 too.
            decoded.append(base64.b64decode(standard[start:] + b"A" * ((start - len(run)) % 4)))
    return bool(decoded) and holds(b"\0".join(decoded), *values, depth=depth - 1)


def _contents(path, key):
    yield path.read_bytes()
    if path.suffix == ".sqlite":  # A long value is spread over pages.
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
            for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"):
                for row in db.execute(f'SELECT * FROM "{name}"'):
                    yield from (value for value in row if isinstance(value, bytes | str))
                    yield from chunks.unpack(row[-1]) if name == "chunks" else ()
    elif path.suffix == ".parquet":
        with suppress(pa.ArrowInvalid):  # It is being written.
            rows = pq.ParquetFile(path).read()
            filled = [name for name in rows.column_names if rows[name].null_count < len(rows)]
            yield repr(rows.select(filled).to_pydict())
            for stored in rows["bad_row"].to_pylist() if key and "bad_row" in filled else ():
                yield sealing.unsealed(stored, key)
