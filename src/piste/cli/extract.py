"""`piste extract` and `piste import`."""

import atexit
import gc
import signal
import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from piste.cli.options import DEFAULT_DATA, Data, Lake, Offline, ResolverFile, Schemas
from piste.cli.signals import handling
from piste.cli.spark import Master, cluster_at
from piste.errors import PisteError

Paths = Annotated[
    list[str],
    typer.Argument(metavar="PATH...", help="Files, folders, globs or URLs. - is standard input."),
]


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"


# Importing and parsing make many objects and next to no cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_SUFFIXES = {f".{format}": format for format in Format} | dict.fromkeys(
    (".json", ".ndjson"), Format.JSONL
)


def extract(
    paths: Paths,
    select: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMNS",
            help='As in "app_id, txn_id long, context.data.genre AS genre". '
            "Without it, whole events as JSON Lines.",
        ),
    ] = None,
    where: Annotated[
        str | None,
        typer.Option(metavar="SQL", help="A condition on atomic fields and selected columns."),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=0, help="Stop after this many events.")] = None,
    format: Annotated[
        Format | None, typer.Option(help="By default as --output ends, or else a table.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write.")] = None,
    bad_rows: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Set damaged lines aside here and go on.")
    ] = None,
    describe: Annotated[
        bool, typer.Option("--describe", help="List the schemas and paths in the files.")
    ] = False,
) -> None:
    """Read columns from enriched TSV, nested ones included. Times are in UTC."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # The collections at exit are an eighth of a short run.
    from piste.cli import formats
    from piste.cli.destination import destination
    from piste.cli.progress import reading
    from piste.extract import columns, files, selection
    from piste.extract import describe as description
    from piste.extract.extraction import Extraction

    if describe and select is not None:
        raise PisteError("--describe lists every path, so leave out --select.")
    whole_events = select is None and not describe
    format = format or _usual_format(output, whole_events)
    if describe:
        wanted = [description.SHAPES]
    elif whole_events and format is Format.JSONL:
        wanted = [columns.SDK_JSON]
    else:
        wanted = [*map(columns.column, selection.parse("*" if select is None else select))]
    if format is Format.TABLE and not describe and (limit is None or limit > formats.TABLE_ROWS):
        limit = formats.TABLE_ROWS + 1
    extraction = Extraction(files.find(paths), wanted, where, limit, bad_rows)
    if output:
        files.refuse_to_overwrite(output, extraction.files)
        if bad_rows and output.resolve() == bad_rows.resolve():
            raise PisteError("--output and --bad-rows are the same file. Name two.")

    write = formats.lines if wanted == [columns.SDK_JSON] else formats.WRITERS[format]
    with (
        handling(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM)),  # Leave no draft.
        destination(output, binary=format is Format.PARQUET) as out,
    ):
        streams = not describe and format is not Format.TABLE
        size, schema = extraction.size, extraction.schema
        with (
            reading(size, quiet=streams and out.isatty()) as progress,
            closing(extraction.batches(progress)) as rows,
        ):
            if streams:
                write(rows, schema, out)
                return
            held = description.summarise(rows).to_batches() if describe else list(rows)
        # Only now, so that the progress bar has left the screen.
        write(held, description.SCHEMA if describe else schema, out)


def import_(
    paths: Paths,
    data: Data = DEFAULT_DATA,
    lake: Lake = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The settings of piste up, for its registry."),
    ] = None,
    schemas: Schemas = None,
    resolver: ResolverFile = None,
    offline: Offline = False,
    spark: Master = None,
    mask: Annotated[
        bool | None, typer.Option(help="Apply the lake's masks, or take the events as they are.")
    ] = None,
    enrichments: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Enrich's folder, if it runs stand-alone.")
    ] = None,
) -> None:
    """Load enriched TSV into the events table, each event once. Safe to stop and run again."""
    from piste.cli.progress import reading
    from piste.extract import archive, files
    from piste.lake import location
    from piste.runtime.options import Options, UpSettings
    from piste.runtime.privacy import mask_for_import

    sources = files.find(paths, avoid=data)
    folders = tuple(schemas or ())
    options = Options(data, UpSettings.read(config), folders, resolver, offline=offline)
    target, iglu = location.Lake.of(data, lake), options.resolver()
    if (masking := mask_for_import(target, mask=mask, enrichments=enrichments)) and spark:
        raise PisteError("Spark cannot apply masks. Leave out --spark, or give --no-mask.")
    with cluster_at(spark) as cluster, reading(files.total_size(sources)) as progress:
        if cluster:
            from piste.spark.archive import load

            summary = load(sources, target, iglu, cluster, progress)
        else:
            summary = archive.load(sources, target, iglu, progress, masking)
    print(
        f"New events: {summary.new}. Already there: {summary.duplicates}. "
        f"Damaged lines, now in failures: {summary.damaged}."
    )
    if summary.erased:
        print(f"Events of erased people, left out: {summary.erased}.")
    if summary.unfinished_files:
        raise PisteError(
            f"Files that could not be read to their end: {summary.unfinished_files}. "
            "All else is loaded. Replace those named above and import again."
        )


def _usual_format(output: Path | None, whole_events: bool) -> Format:
    if output is None:
        return Format.JSONL if whole_events else Format.TABLE
    if format := _SUFFIXES.get(output.suffix.lower()):
        return format
    raise PisteError(
        f"{output} does not end in .csv, .jsonl or .parquet. Rename it, or give --format."
    )
