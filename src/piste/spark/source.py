"""The extractor as Spark's `snowplow` data source."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from itertools import chain
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type, to_arrow_type
from pyspark.sql.types import StructType

from piste.errors import PisteError, suggestion
from piste.extract import files, selection, splits
from piste.extract.columns import Column, column
from piste.extract.damage import Damage
from piste.extract.scan import scan, schema_of
from piste.extract.splits import Split
from piste.storage import Folder

_OPTIONS = ("path", "paths", "select", "badRows", "splitBytes")


def register(spark: SparkSession) -> None:
    """Make `spark.read.format("snowplow")` work in this session."""
    # A source plans in another process, which knows only its class. Spark Connect has no context.
    cores = spark.sparkContext.defaultParallelism if hasattr(spark, "sparkContext") else 1
    spark.dataSource.register(type("Snowplow", (Snowplow,), {"cores": cores}))


class Snowplow(DataSource):  # type: ignore[misc]
    cores = 1

    @classmethod
    def name(cls) -> str:
        return "snowplow"

    def schema(self) -> StructType:
        return from_arrow_schema(schema_of(_columns(self.options.get("select", "*")).values()))

    def reader(self, schema: StructType) -> "_Reader":
        """Spark's Python sources are not told a query's columns, only a schema that it declares."""
        options = self.options
        for name in set(options) - set(map(str.lower, _OPTIONS)):
            raise PisteError(f"There is no option {name}. {suggestion(name, _OPTIONS)}")
        size = options.get("splitBytes")
        if size is not None and not (size.isdecimal() and int(size)):
            raise PisteError(f"splitBytes is {size!r}. Give a number of bytes, such as 134217728.")
        paths = json.loads(options.get("paths", "[]"))
        paths += [options["path"]] if "path" in options else []
        select = options.get("select", "*")
        wanted = pa.schema(_declared(schema, _columns(select)))
        bad_rows = Folder(options["badRows"]) if "badRows" in options else None
        sources = files.find(paths)
        shares = splits.divide(sources, int(size or splits.even_size(sources, self.cores)))
        return _Reader(select, wanted, bad_rows, shares)


class _Reader(DataSourceReader):  # type: ignore[misc]
    def __init__(
        self, select: str, schema: pa.Schema, bad_rows: Folder | None, shares: list[list[Split]]
    ) -> None:
        self._select, self._schema, self._bad_rows, self._shares = select, schema, bad_rows, shares

    def __getstate__(self) -> dict[str, object]:
        """Every task gets the reader, and needs only its own share."""
        return vars(self) | {"_shares": []}

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(share) for share in self._shares]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        selected = _columns(self._select)
        columns = [selected[name.lower()] for name in self._schema.names]
        by_name: dict[str, Split] = {split.name: split for split in partition.value}
        blocks = chain.from_iterable(split.blocks() for split in partition.value)
        damaged_file = None
        with ExitStack() as stack, closing(scan(blocks, columns)) as results:
            for result in results:
                if not isinstance(result, Damage):
                    yield result.rename_columns(self._schema.names).cast(self._schema)
                elif not self._bad_rows:
                    raise _stop(by_name[result.file], result)
                else:
                    if result.file != damaged_file:
                        stack.close()
                        split = by_name[damaged_file := result.file]
                        set_aside = stack.enter_context(_set_aside(split, self._bad_rows))
                    set_aside(result)


def _columns(select: str) -> dict[str, Column]:
    return {item.name.lower(): column(item) for item in selection.parse(select)}


def _declared(schema: StructType, selected: dict[str, Column]) -> Iterator[pa.Field]:
    for field in schema:
        if not (found := selected.get(field.name.lower())):
            cure = suggestion(field.name, selected)
            raise PisteError(f"The schema names {field.name}, which is not selected. {cure}")
        if (read_as := from_arrow_type(found.type)) != field.dataType:
            raise PisteError(
                f"{field.name} is read as {read_as.simpleString()}, and the schema says "
                f"{field.dataType.simpleString()}. Change one: the select option takes types too."
            )
        yield pa.field(field.name, to_arrow_type(read_as, timezone="UTC"), field.nullable)


def _stop(split: Split, damage: Damage) -> PisteError:
    damage = replace(damage, line=split.lines_before() + damage.line)
    return PisteError(
        f"{damage}. To set damaged lines aside and go on, name a folder in the option badRows."
    )


@contextmanager
def _set_aside(split: Split, folder: Folder) -> Iterator[Callable[[Damage], None]]:
    """Into a file named after the split, which a retry or a later query replaces whole."""
    # Every range would read the file up to itself to learn its lines' numbers.
    place = f"{split.name} from byte {split.start}" if split.start else split.name
    with folder.create(draft := f".piste-{uuid4().hex}") as output, suppress(GeneratorExit):
        yield lambda damage: output.write(replace(damage, file=place).bad_row("extract") + b"\n")
    name = sha256(os.fsencode(f"{split.file} {split.start}")).hexdigest()[:32]
    with folder.outages():
        folder.filesystem.move(folder.path(draft), folder.path(f"{name}.jsonl"))
