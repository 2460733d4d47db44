"""Redshift: Parquet is staged on S3, and one transaction deletes partitions and copies it in."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from piste.errors import PisteError
from piste.lake import sql
from piste.storage.folder import Folder, split
from piste.warehouses import arrays
from piste.warehouses import redshift_columns as columns
from piste.warehouses.redshift_columns import VARCHAR, Column
from piste.warehouses.redshift_session import Session
from piste.warehouses.settings import Redshift
from piste.warehouses.state import State
from piste.warehouses.warehouse import BusyError, DryRun, Warehouse


class RedshiftTable(Warehouse):
    def __init__(self, settings: Redshift, table: str, dry: DryRun | None) -> None:
        super().__init__((settings.schema_.lower(),), table, dry)
        self._settings, self._session = settings, Session(settings.url, self.shown)
        self._folder = None if dry else Folder(settings.staging)
        url = split(settings.staging)  # COPY takes none of its keys or options.
        self._url = f"s3://{url.netloc.rpartition('@')[2]}{unquote(url.path)}".rstrip("/")
        self._stored: dict[str, Column] = {}
        self._sources: dict[str, pa.Field] = {}
        """The lake's field for each column, in the target's order: COPY goes by position."""
        self._staged_schema = pa.schema([])
        self._sort_key: str | None = None
        self._longest: Counter[str] = Counter()
        self._entries: dict[str, list[dict[str, Any]]] = {}

    def create_state(self, state: State) -> None:
        text = "VARCHAR(4096) ENCODE ZSTD"
        with self._session.rolled_back_on_failure():
            create = f'CREATE TABLE {self._state} ("name" {text}, "value" {text})'
            self._run("BEGIN", create, self._insert(state.rows()), "COMMIT")

    def prepare(self, schema: pa.Schema, date: str | None, stored: Sequence[Column], /) -> bool:
        if len(schema) > columns.MAX_COLUMNS:
            raise PisteError(
                f"{self.shown} would have {len(schema):,} columns, and Redshift takes "
                f"{columns.MAX_COLUMNS:,}. Query this table in the lake, or export it to BigQuery."
            )
        fields = {columns.column_name(field.name): field for field in schema}
        types = {name: columns.column_type(field) for name, field in fields.items()}
        for column in stored:
            if (VARCHAR if column.width else column.type) != types.get(column.name):
                raise self._clash(column.name, column.type, types.get(column.name, "none"))
        self._stored = {column.name: column for column in stored}
        self._sources = {name: fields[name] for name in [*self._stored, *fields]}
        self._staged_schema = pa.schema(
            (name, columns.convert(pa.nulls(0, field.type)).type)
            for name, field in self._sources.items()
        )
        self._sort_key = date and columns.column_name(date)
        return len(stored) < len(fields)

    def fit(self, rows: pa.Table) -> pa.Table:
        unfit = pa.repeat(False, len(rows))
        for name, values in zip(rows.column_names, rows.columns, strict=True):
            if values.nbytes > columns.MAX_TEXT and values.null_count < len(rows):
                long = columns.too_long(values.combine_chunks())
                if long.true_count:
                    fate = "cut" if self._settings.cut else "found"
                    self.changed[f"Values past 65,535 bytes {fate} in {name}"] += long.true_count
                    unfit = pc.or_(unfit, long)
        if unfit.true_count and not self._settings.cut:
            rows = rows.filter(pc.invert(unfit))
        sources = (field.name for field in self._sources.values())
        rows = arrays.reshaped(rows, sources, self._staged_schema, self._measured)
        used = (values.combine_chunks() for values in rows if values.null_count < len(rows))
        sizes = reduce(pc.add, map(columns.sizes, used), pa.repeat(0, len(rows)))
        if (huge := pc.greater(sizes, columns.MAX_ROW)).true_count:
            self.changed["Rows past 4 MB found"] += huge.true_count
            return rows.filter(pc.invert(huge))
        return rows

    def send(self, staging: str, file: IO[bytes], size: int) -> None:
        entries = self._entries.setdefault(staging, [])
        url = self._upload(f"{staging}_{len(entries)}.parquet", file)
        entries.append({"url": url, "mandatory": True, "meta": {"content_length": size}})

    def commit(self, old: State, new: State, replaced: Sequence[str], staging: str | None) -> None:
        statements = [*self._new_columns(), *self._delete(replaced)]
        if staging:
            manifest = json.dumps({"entries": self._entries[staging]}).encode()
            statements.append(self._copy(self._upload(f"{staging}.manifest", io.BytesIO(manifest))))
        self._widen()
        with self._session.rolled_back_on_failure():
            # Locking comes first, so that the transaction's snapshot has every earlier commit.
            self._run("BEGIN", f"LOCK {self._state}")
            if not self._dry and self._query(self._is_at(old)) != [(1,)]:
                raise BusyError(self.shown)
            self._run(*statements, *self._save(old, new), "COMMIT")
        self._stored |= {
            name: self._new(name) for name in self._sources if name not in self._stored
        }

    def staged(self) -> Iterable[str]:
        return [file.path for file in self._folder.files(recursive=False)] if self._folder else []

    def unstage(self, staging: str) -> None:
        self._entries.pop(staging, None)
        if self._dry:
            self._dry.show(f"-- Delete {self._url}/{staging}*")
        if self._folder:
            self._folder.delete(path for path in self.staged() if path.startswith(staging))

    def close(self) -> None:
        self._session.close()

    def _measured(self, name: str, values: pa.Array) -> pa.Array:
        values = columns.convert(values)
        if pa.types.is_string(values.type):
            longest = pc.max(pc.binary_length(values)).as_py()
            self._longest[name] = max(self._longest[name], longest)
        return values

    def _new(self, name: str) -> Column:
        field = self._sources[name]
        kind = columns.column_type(field)
        width = columns.width(field.name, self._longest[field.name])
        return Column(name, f"{kind}({width})" if kind == VARCHAR else kind)

    def _definition(self, name: str) -> str:
        # A compressed sort key makes range scans read more of the other columns.
        encoding = "RAW" if name == self._sort_key else "ZSTD"
        kind = self._new(name).type.replace(VARCHAR, "varchar").removesuffix(" without time zone")
        return f"{self._name(name)} {kind.upper()} ENCODE {encoding}"

    def _new_columns(self) -> list[str]:
        added = [self._definition(name) for name in self._sources if name not in self._stored]
        if self._stored or not added:
            return [f"ALTER TABLE {self._target} ADD COLUMN {column}" for column in added]
        sorting = f" SORTKEY ({self._name(self._sort_key)})" if self._sort_key else ""
        return [f"CREATE TABLE {self._target} (\n  " + ",\n  ".join(added) + f"\n){sorting}"]

    def _widen(self) -> None:
        """Redshift allows this only outside a transaction. It never cuts a value to shrink."""
        for name, column in self._stored.items():
            if column.width and self._longest[self._sources[name].name] > column.width:
                wider = self._new(name)
                self._run(
                    f"ALTER TABLE {self._target} ALTER COLUMN {self._name(name)} "
                    f"TYPE VARCHAR({wider.width})"
                )
                self._stored[name] = wider

    def _copy(self, manifest: str) -> str:
        role = self._settings.iam_role
        nested = any(pa.types.is_nested(field.type) for field in self._staged_schema)
        return (
            f"COPY {self._target} FROM {self._text(manifest)}\n"
            f"IAM_ROLE {'default' if role.lower() == 'default' else self._text(role)} "
            f"FORMAT AS PARQUET{' SERIALIZETOJSON' * nested} MANIFEST"
        )

    def _upload(self, name: str, content: IO[bytes]) -> str:
        if self._folder:
            self._folder.write(name, content)
        elif self._dry:
            self._dry.show(f"-- Upload {self._url}/{name}")
        return f"{self._url}/{name}"

    def _run(self, *statements: str) -> None:
        for statement in statements:
            if self._dry:
                self._dry.show(f"{statement};")
            else:
                self._query(statement)

    def _describe(self, table: str) -> list[Column]:
        # Unlike information_schema, the catalogue also shows tables that this user cannot read.
        rows = self._query(
            "SELECT a.attname, format_type(a.atttypid, a.atttypmod) FROM pg_attribute a "
            "JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace "
            f"WHERE n.nspname = {self._text(self._parents[0])} AND c.relname = {self._text(table)} "
            "AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"
        )
        return [Column(*row) for row in rows]

    def _query(self, query: str) -> list[Any]:
        return self._session.run(query)

    def _name(self, *parts: str) -> str:
        return sql.name(*parts)

    def _text(self, value: str) -> str:
        return sql.text(value.replace("\\", "\\\\"))  # Redshift reads backslashes as escapes.

    def _equals(self, column: str, value: Any) -> str:
        name = self._name(columns.column_name(column))
        return f"{name} IS NULL" if value is None else f"{name} = {self._text(str(value))}"
