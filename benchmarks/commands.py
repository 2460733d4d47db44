"""Short commands, start-up included, each beside a plain script that does the heart of its job."""

import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

from benchmarks import month_of_events
from benchmarks.harness import Usage, best_of, timed
from benchmarks.registry import BODY, SUPER_KEY, key_of, registry
from benchmarks.table import Row, cost
from piste.iglu import described

_PISTE = (sys.executable, "-m", "piste")
_QUERY = "SELECT event_name, count(DISTINCT domain_userid) FROM events GROUP BY 1 ORDER BY 1"

_DUCKDB = """
import duckdb, sys
files = f"'{sys.argv[1]}/lake/events/*/*/*.parquet'"
print(duckdb.sql(sys.argv[2].replace("FROM events", f"FROM {files}")).fetchall())
"""
_CONNECT = "import piste, sys; print(piste.connect(sys.argv[1]).sql(sys.argv[2]).fetchall())"
_COUNT = """
import deltalake, pyarrow.compute as pc, pyarrow.fs as fs, sys
filters = {"events": pc.field("source") == "tracker", "failures": pc.field("resolved_at").is_null()}
for name, rows in filters.items():
    files = fs.SubTreeFileSystem(path := f"{sys.argv[1]}/lake/{name}", fs.LocalFileSystem())
    print(deltalake.DeltaTable(path).to_pyarrow_dataset(filesystem=files).count_rows(rows))
"""
_COPY = """
import duckdb, sys
duckdb.sql(f"COPY '{sys.argv[1]}/lake/events/*/*/*.parquet' TO '{sys.argv[2]}'")
"""
_VALIDATE = """
import json, jsonschema_rs, pathlib, sys
meta = jsonschema_rs.Draft4Validator({"$ref": "http://json-schema.org/draft-04/schema#"})
for file in pathlib.Path(sys.argv[1]).glob("*/*/*/*"):
    meta.validate(json.loads(file.read_bytes()))
"""
_PUT = """
import pathlib, sys, urllib3
root, http = pathlib.Path(sys.argv[1]), urllib3.PoolManager(headers={"apikey": sys.argv[3]})
for file in root.glob("*/*/*/*"):
    url = f"{sys.argv[2]}/api/schemas/{file.relative_to(root)}"
    assert http.request("PUT", url, file.read_bytes()).status == 201
"""


def run(quick: bool) -> Iterator[Row]:
    ours, typer = _best((*_PISTE, "--help"), _python("import typer"), rounds=15)
    yield _row("`piste --help`", "", ours, typer, "`import typer`", 2)
    sizes = slice(2 if quick else 3)
    yield from map(_query, month_of_events.SIZES[sizes])
    yield from map(_status, month_of_events.SIZES[sizes])
    yield from map(_export, (5000, 100_000, 1_000_000)[sizes])
    yield from map(_schemas, (1, 200, 2000)[sizes])


def _query(events: int) -> Row:
    data = month_of_events.folder(events)
    command, function, plain = _best(
        (*_PISTE, "query", _QUERY, "--data", data),
        _python(_CONNECT, data, _QUERY),
        _python(_DUCKDB, data, _QUERY),
    )
    return Row(
        "`piste query`; `piste.connect`",
        f"{events:,} events",
        f"{command.seconds:.2f} s; {function.seconds:.2f} s",
        tuple(cost(one.seconds / plain.seconds, "DuckDB") for one in (command, function)),
        max(command.megabytes, function.megabytes),
    )


def _status(events: int) -> Row:
    data = month_of_events.folder(events)
    ours, plain = _best((*_PISTE, "status", "--data", data), _python(_COUNT, data))
    return _row("`piste status`", f"{events:,} events", ours, plain, "deltalake's counts")


def _export(events: int) -> Row:
    """A dry run does all but the upload: it reads, checksums, reshapes and writes Parquet."""
    data, target = month_of_events.folder(events), ("--project", "shop", "--dataset", "web")
    export = (*_PISTE, "export", "bigquery", "events", *target, "--dry-run", "--offline")
    with TemporaryDirectory() as scratch:
        copy = _python(_COPY, data, Path(scratch, "copy.parquet"))
        ours, plain = _best((*export, "--data", data), copy, rounds=1)
    return _row("`piste export`, less upload", f"{events:,} events", ours, plain, "DuckDB's COPY")


def _schemas(count: int) -> Row:
    with TemporaryDirectory() as folder:
        for key in map(key_of, range(count)):
            (file := Path(folder, key.path)).parent.mkdir(parents=True)
            labels = {"$schema": described.META, "self": described.self_of(key)}
            file.write_text(json.dumps(labels | BODY, indent=2))
        lint, validate = _best((*_PISTE, "schemas", "lint", folder), _python(_VALIDATE, folder))
        with registry(0) as (_, one), registry(0) as (_, other):
            push, put = _best(
                (*_PISTE, "schemas", "push", folder, one, SUPER_KEY),
                _python(_PUT, folder, other, SUPER_KEY),
                rounds=1,
            )
    ratios = (
        cost(lint.seconds / validate.seconds, "a draft 4 check"),
        cost(push.seconds / put.seconds, "bare PUTs"),
    )
    return Row(
        "`piste schemas lint`; `push`",
        f"{count:,} schema{'s' * (count > 1)}",
        f"{lint.seconds:.2f} s; {push.seconds:.2f} s",
        ratios,
        max(lint.megabytes, push.megabytes),
    )


def _python(script: str, *arguments: object) -> tuple[object, ...]:
    return (sys.executable, "-c", script, *arguments)


def _best(*commands: Sequence[object], rounds: int = 3) -> Iterator[Usage]:
    return best_of(rounds, *(partial(timed, *command, stderr=DEVNULL) for command in commands))


def _row(
    work: str, given: str, ours: Usage, theirs: Usage, of: str, at_most: float | None = None
) -> Row:
    ratios = (cost(ours.seconds / theirs.seconds, of, at_most),)
    return Row(work, given, f"{ours.seconds:.2f} s", ratios, ours.megabytes)
