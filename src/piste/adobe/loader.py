"""Loads deliveries, each whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import duckdb

from piste.adobe import exports
from piste.adobe.commit import commit, retire
from piste.adobe.discovery import Delivery
from piste.adobe.feed import Feed
from piste.adobe.history import History
from piste.adobe.intake import Intake
from piste.adobe.reading import Reader
from piste.adobe.source import Plan, Source
from piste.adobe.store import Record, Store
from piste.adobe.workers import Workers
from piste.errors import PisteError
from piste.lake.location import Lake
from piste.lake.privacy import erasures
from piste.lake.upkeep import beside_a_job
from piste.storage import Folder

Progress = Callable[[str, int], None]
"""Hears a delivery's name, and how many more of its hits have been read."""


class State(StrEnum):
    LOADED = "loaded"
    UNCHANGED = "unchanged"
    WAITING = "waiting"
    FAILED = "failed"
    IGNORED = "ignored"
    EXPORTED = "exported"


@dataclass(frozen=True)
class Outcome:
    name: str
    """Of the delivery, the ignored file or the export."""
    state: State
    hits: int = 0
    notes: list[str] = field(default_factory=list)


def load(
    source: str | os.PathLike[str] | None = None,
    data: str | os.PathLike[str] = "piste-data",
    feed: Feed | None = None,
    *,
    first: date | None = None,
    last: date | None = None,
    lake: str | None = None,
    workers: Workers | None = None,
) -> list[Outcome]:
    """Load what is new. A bad delivery does not raise: look for `State.FAILED` in the result."""
    loader = Loader(source, Lake.of(data, lake), feed or Feed(), workers=workers)
    return list(loader.run(first, last))


class Loader:
    def __init__(
        self,
        source: object,
        lake: Lake,
        feed: Feed,
        progress: Progress = lambda *_: None,
        workers: Workers | None = None,
    ) -> None:
        self._workers = workers or Workers()
        # The feed travels to the workers, who have no use for a warehouse's password.
        self._outputs, feed = feed.outputs, feed.with_outputs(bigquery=None, redshift=None)
        self._source, self._feed, self._progress = Source(source, feed), feed, progress
        self._lake, self._data = lake, lake.data
        self._copies = Folder(feed.outputs.raw.location) if feed.outputs.raw else None
        if self._copies and self._source.folder.holds(self._copies):
            raise PisteError(
                "outputs.raw.location is inside the source. Choose a place outside it."
            )

    def run(self, first: date | None = None, last: date | None = None) -> Iterator[Outcome]:
        deliveries, strays = self._source.deliveries(first, last)
        for path in strays:
            if self._data.name not in path.split("/"):  # The lake may lie within the source.
                yield Outcome(path, State.IGNORED)
        if deliveries:
            with beside_a_job(self._lake):
                yield from self._load(deliveries, strays)

    def _load(self, deliveries: list[Delivery], strays: list[str]) -> Iterator[Outcome]:
        with self._alone():
            store = self._open_store()
            self._history = History(
                store, self._feed, self._source.folder, self._copies, deliveries, strays
            )
        stores, wave = [store], []
        for delivery in deliveries:
            earlier = self._history.records.get(store.delivery_id(delivery.name))
            if earlier and self._history.is_unchanged(delivery, delivery.marks, earlier):
                yield Outcome(delivery.name, State.UNCHANGED, earlier.hits)
            else:
                wave.append(delivery)
            if wave and (
                len(wave) >= self._workers.deliveries_at_once or delivery is deliveries[-1]
            ):
                yield from self._load_together(wave, stores)
                wave = []
        for name, failed, notes in exports.send(store, self._outputs):
            yield Outcome(name, State.FAILED if failed else State.EXPORTED, notes=notes)

    def _load_together(self, wave: list[Delivery], stores: list[Store]) -> list[Outcome]:
        """Read side by side, each with a store of its own, and commit in order."""
        try:
            with self._alone() as scratch:
                if len(wave) == 1:
                    return [self._attempt(wave[0], stores[0], scratch, [])]
                stores += [self._open_store() for _ in wave[len(stores) :]]
                attempts: list[Future[Outcome]] = []
                with ThreadPoolExecutor(len(wave)) as pool:
                    for delivery, store in zip(wave, stores, strict=False):
                        own = Path(mkdtemp(dir=scratch))
                        attempts += [pool.submit(self._attempt, delivery, store, own, attempts[:])]
                return [attempt.result() for attempt in attempts]
        except PisteError as error:
            return [Outcome(delivery.name, State.FAILED, notes=[str(error)]) for delivery in wave]

    def _attempt(
        self, delivery: Delivery, store: Store, scratch: Path, ahead: list[Future[Outcome]]
    ) -> Outcome:
        try:
            with self._disk_trouble():
                return self._take(self._source.plan(delivery, scratch), store, scratch, ahead)
        except PisteError as error:
            return Outcome(delivery.name, State.FAILED, notes=[str(error)])

    def _open_store(self) -> Store:
        return Store(self._lake, self._feed.outputs.qualified, self._feed.name)

    @contextmanager
    def _alone(self) -> Iterator[Path]:
        """Wait for other Adobe loads, and give an empty scratch folder."""
        scratch = self._data / "scratch" / "adobe"
        with self._disk_trouble(), self._lake.turn("adobe"):
            shutil.rmtree(scratch, ignore_errors=True)  # A killed load leaves its own.
            scratch.mkdir(parents=True)
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch)

    @contextmanager
    def _disk_trouble(self) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise PisteError(
                f"Cannot write to {self._data}: {error}. Check it, and its free space."
            ) from error

    def _take(
        self, plan: Plan, store: Store, scratch: Path, ahead: list[Future[Outcome]]
    ) -> Outcome:
        delivery, history = plan.delivery, self._history
        record = self._new_record(store, delivery)
        earlier = next(iter(store.records(record.delivery)), None)
        if earlier and history.is_unchanged(delivery, plan.marks, earlier):
            return Outcome(delivery.name, State.UNCHANGED, earlier.hits)
        awaited = history.awaited(plan, earlier)
        if self._copies and self._copies.holds(self._source.folder, delivery.name):
            raise PisteError(
                "Its raw copy would overwrite the source. Change or remove outputs.raw.location."
            )
        store.lookups.refresh()
        reader = Reader(
            self._source,
            plan,
            self._feed,
            record,
            store.hits.writer,
            store.lookups.writer,
            erasures.read(self._lake),
            None if awaited else self._copies,
            self._source.configured_columns(),
        )
        intake = Intake(reader, store, scratch)
        if awaited:
            if plan.manifest and plan.lookups and not earlier:
                intake.take_lookups()
                store.save(record)
            note = f"It still needs {', '.join(awaited)}."
            return Outcome(delivery.name, State.WAITING, notes=[note])

        intake.take_lookups()
        formers: list[str] = []

        def check() -> None:
            history.check_replaces(earlier, delivery, record)
            formers.extend(history.formers(delivery, record))

        files = intake.take_hits(self._workers, partial(self._progress, delivery.name), check)
        record.marks += history.marks(plan)
        record.event_dates = earlier.event_dates if earlier else []

        def take_turn() -> None:
            wait(ahead)  # An event belongs to the first delivery that held its hit.
            for former in formers:
                retire(store, former, scratch)

        notes = delivery.notes + commit(store, record, files, scratch, self._workers, take_turn)
        if earlier and earlier.loaded_at and earlier.hits != record.hits:
            notes.append(f"They replace the {earlier.hits:,} loaded before.")
        notes += (f"They were loaded as {former} before." for former in formers)
        return Outcome(delivery.name, State.LOADED, record.hits, notes)

    def _new_record(self, store: Store, delivery: Delivery) -> Record:
        return Record(
            delivery.suite,
            store.delivery_id(delivery.name),
            delivery.date,
            display_name=self._feed.outputs.display_name,
            time_zone=self._feed.input.time_zone,
            events=self._feed.outputs.events,
        )
