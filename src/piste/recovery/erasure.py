"""Removes erased people from a lake's tables and a data folder's streams.

It works from the remembered hashes alone, and each step is safe to repeat. So any later run
finishes one that was cut off.
"""

import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from piste.lake import events, failures, rewrite, vacuum
from piste.lake.adobe_views import ROLE
from piste.lake.location import Lake
from piste.lake.privacy import erasures, sealing
from piste.lake.privacy.erasures import Erased, Forms, Id
from piste.lake.privacy.gate import ERASED
from piste.lake.privacy.guard import Guard
from piste.lake.privacy.key import Key
from piste.lake.privacy.mentions import Mentions, digests_of
from piste.lake.privacy.traces import Traces
from piste.lake.table import Table
from piste.model.bad_row import Json
from piste.recovery import stream_erasure

Named = tuple[Id, str]


@dataclass
class Erasure:
    """What was removed, or in a dry run would be."""

    rows: dict[str, int] = field(default_factory=dict)
    """By table."""
    shared_failures: int = 0
    """Failures that stay for other people's events, without the person's events and cookies."""
    mentions: int = 0
    """Other people's events and hits in which the ids are blanked."""
    records: dict[str, int] = field(default_factory=dict)
    """By embedded stream, those removed or edited."""
    devices: int = 0
    """Domain and network ids that only this user id was seen with."""
    anonymous_events: int = 0
    """Events with no user id on those devices. They go only `with_devices`."""
    shared_devices: int = 0
    """Those that other user ids were seen with too. Their anonymous events always stay."""
    out_of_reach: list[str] = field(default_factory=list)
    """Where copies may remain."""


def preview(lake: Lake, erased: Erased, key: Key | None, ids: Collection[str]) -> Erasure:
    found, mentions = Erasure(), Mentions(erased, ids)
    traces = Traces(erased, mentions)
    for table in _tables(lake):
        name = _name(table)
        if name == failures.LAYOUT.name:
            bad_rows = _Failures(traces, mentions, key)
            found.rows[name] = _count(table, ["bad_row"], bad_rows.are_theirs)
            found.shared_failures = bad_rows.shared
            continue
        found.rows[name] = _count(table, _id_columns(table), erased.among)
        if mentions:
            columns = [*{*_id_columns(table), *mentions.columns(table.schema)}]
            found.mentions += _count(table, columns, lambda r: mentions.among(erased.without(r)))
    found.records = stream_erasure.preview(lake.data, traces)
    return found


def finish(lake: Lake, forms: Forms, ids: Collection[Named] = (), *, is_running: bool) -> Erasure:
    """Carry out every erasure that has been remembered and not finished.

    It is quicker if `ids` are all of theirs.
    """
    done = Erasure()
    with lake.turn("erase"):
        if not (erased := replace(erasures.read(lake, unfinished=True), forms=forms)):
            return done
        for layout in (events.LAYOUT, failures.LAYOUT):
            erasures.advance(Table(lake, layout), erasures.NUMBER, erased.number)
        are_all = erased.digests <= digests_of(erased, ids)
        mentions = Mentions(erased, {value for _, value in ids}, are_all=are_all)
        is_whole = _erase_streams(lake, erased, mentions, done, is_running=is_running)
        traces = Traces(erased, mentions)
        # A replay or an Adobe load in progress holds files that it has not yet committed.
        with lake.turn("replay"), lake.turn("adobe"):
            shutil.rmtree(lake.data / "scratch" / "adobe", ignore_errors=True)
            for table in _tables(lake):
                if table.layout.name == failures.LAYOUT.name:
                    _erase_failures(table, _Failures(traces, mentions, Guard(table).key), done)
                else:
                    _erase_events(table, erased, mentions, done)
                vacuum.delete_unreferenced(table)
        if is_whole:
            erasures.advance(Table(lake, erasures.LAYOUT), erasures.FINISHED, erased.number)
    return done


class _Failures:
    def __init__(self, traces: Traces, mentions: Mentions, key: Key | None) -> None:
        self._traces, self._mentions, self._key = traces, mentions, key
        self.shared = 0
        self.has_unopened = False

    def are_theirs(self, rows: pa.Table) -> pa.Array:
        verdicts = self._verdicts(rows)
        self.shared += verdicts.count(False)
        return pa.array([verdict is None for verdict in verdicts], pa.bool_())

    def are_shared(self, rows: pa.Table) -> pa.Array:
        return pa.array([verdict is False for verdict in self._verdicts(rows)], pa.bool_())

    def edit(self, row: Json) -> Json:
        kept = self._traces.bad_row(self._record(row["bad_row"]))
        new = row | failures.payload_columns(kept or b"")
        new |= {name: self._mentions.json(row[name]) for name in ("path", "message")}
        was_sealed = row["bad_row"].startswith(failures.SEALED)
        return sealing.sealed(new, self._key) if was_sealed and self._key else new

    def _verdicts(self, rows: pa.Table) -> list[bool | None]:
        """None for a row that goes, False for one that is edited, True for one that stays."""
        records = (self._record(stored.as_py()) for stored in rows["bad_row"])
        pairs = ((record, self._traces.bad_row(record)) for record in records)
        return [None if kept is None else kept is record for record, kept in pairs]

    def _record(self, stored: str) -> bytes:
        try:
            stored = sealing.unsealed(stored, self._key)
        except ValueError:  # Under a lost key, what is in the clear is all there is.
            self.has_unopened = True
        return stored.encode()


def _erase_streams(
    lake: Lake, erased: Erased, mentions: Mentions, done: Erasure, *, is_running: bool
) -> bool:
    """False if a record has to wait."""
    streams = [*stream_erasure.sweep(lake.data, erased, mentions, is_running=is_running)]
    done.records = {one.stream: one.changed for one in streams}
    if any(one.may_be_held for one in streams):
        done.out_of_reach.append(
            "A batch that enrich is working on, if any: erase again once it has moved on."
        )
    if waiting := sum(one.waiting for one in streams):
        done.out_of_reach.append(
            f"Records that hold others' events too, and are not yet loaded: {waiting:,}. "
            "Erase again once they are. The next start of `piste up` does so too, "
            "but may miss an id with punctuation such as /."
        )
    return not waiting


def _erase_events(table: Table, erased: Erased, mentions: Mentions, done: Erasure) -> None:
    counter = partial(rewrite.counter_by_source, ERASED)
    done.rows[_name(table)] = rewrite.rewrite(
        table, _id_columns(table), erased.among, counter=counter
    )
    if mentions:
        columns = mentions.columns(table.schema)
        done.mentions += rewrite.rewrite(table, columns, mentions.among, edit=mentions.blanked)


def _erase_failures(table: Table, rows: _Failures, done: Erasure) -> None:
    done.rows[_name(table)] = rewrite.rewrite(table, ["bad_row"], rows.are_theirs, counter=ERASED)
    if rows.shared:
        edit = partial(rewrite.with_edited_rows, edit=rows.edit)
        done.shared_failures = rewrite.rewrite(table, ["bad_row"], rows.are_shared, edit=edit)
    if rows.has_unopened:
        done.out_of_reach.append("Failures sealed under a key that has been replaced.")


def _count(table: Table, columns: list[str], matches: rewrite.Matcher) -> int:
    groups = (rows for file in table.files() for rows in rewrite.row_groups(table, file, columns))
    return sum(pc.sum(matches(rows)).as_py() or 0 for rows in groups)


def holds_hits(table: Table) -> bool:
    return table.properties.get(ROLE) == "hits"


def _tables(lake: Lake) -> Iterator[Table]:
    for table in lake.tables():
        if holds_hits(table) or table.layout.name in ("events", "failures"):
            yield table


def _id_columns(table: Table) -> list[str]:
    return [name for name in erasures.COLUMNS if name in table.schema.names]


def _name(table: Table) -> str:
    return table.layout.name.replace("/", ".")
