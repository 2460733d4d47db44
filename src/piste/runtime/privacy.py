"""`piste erase` and `piste key` as functions, and the masks of `piste import`."""

import fcntl
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from piste.enrich.enrichment import Enrichment
from piste.enrich.maskers import forms as masked_forms
from piste.enrich.maskers import load_maskers
from piste.enrich.remask import masked
from piste.errors import PisteError
from piste.lake import failures
from piste.lake.location import Lake
from piste.lake.privacy import erasures, key
from piste.lake.privacy.erasures import Erased, Forms, Id
from piste.lake.privacy.guard import Guard
from piste.lake.privacy.mentions import digests_of, is_distinctive
from piste.lake.table import Table
from piste.recovery import erasure
from piste.recovery.erasure import Erasure
from piste.recovery.person import Person, SharedIds, devices_of
from piste.runtime import record
from piste.runtime.options import Options

__all__ = ["Erasure", "Person", "erase", "make_key"]

PathLike = str | os.PathLike[str]

_SAFE_TO_REPEAT = ("anon_ip",)


def erase(
    person: Person,
    data: PathLike = "piste-data",
    *,
    with_devices: bool = False,
    dry_run: bool = False,
    lake: str | None = None,
    enrichments: PathLike | None = None,
) -> Erasure:
    """Remove a person for good, and keep them out. It is safe to stop this and to run it again.

    `enrichments` is the folder that says how ids are masked, if not the one `piste up` last had.
    """
    ids, location = person.ids(), Lake.of(data, lake)
    location.require()
    guard = Guard(location.table("failures")) if "failures" in location.names() else None
    noted = record.noted(location.data, Path(enrichments) if enrichments else None)
    maskers = load_maskers(noted.enrichments if noted else None)
    if guard and guard.seals and not maskers and not enrichments:
        raise PisteError(
            f"The lake's ids may be masked, and {data} has no record of how. "
            "Give the enrich stage's --enrichments folder."
        )
    forms: Forms = partial(_forms, maskers)
    shared = SharedIds(forms, noted.fallback_network_user_id if noted else None)
    for kind, value in ids:
        if shared.holds(kind, value):
            raise PisteError(f"{value} stands for many people, not one. Give the person's own id.")

    ids = {(kind, form) for kind, value in ids for form in forms(kind, value)}
    devices = devices_of(location, {value for kind, value in ids if kind is Id.USER}, shared)
    ids |= devices.own if with_devices else set()
    if dry_run:
        hashes = Erased(secrets.token_bytes(32), forms=forms)
        erased = Erased(hashes.secret, digests_of(hashes, ids), forms=forms)
        unsealing = guard.key_if_any() if guard else None
        result = erasure.preview(location, erased, unsealing, {value for _, value in ids})
    else:
        secret = key.ensure_key(Table(location, failures.LAYOUT)).for_erasures
        erasures.remember(location, digests_of(Erased(secret, forms=forms), ids))
        result = erasure.finish(location, forms, ids, is_running=_is_running(location.data))
    result.devices, result.shared_devices = len(devices.own), devices.shared
    result.anonymous_events = devices.anonymous_events
    result.out_of_reach += _out_of_reach(location, knows_masks=noted is not None)
    if not all(is_distinctive(value) for _, value in ids):
        result.out_of_reach.append("A short or plain id where someone else's event mentions it.")
    return result


def finish_erasures(options: Options) -> None:
    """Finish any that was cut off, beside a running pipeline."""
    forms = partial(_forms, load_maskers(options.enrichments))
    erasure.finish(lake := Lake.of(options.data, options.lake), forms, is_running=True)
    if erasures.is_unfinished(lake):
        raise PisteError("Records that hold its ids have yet to be loaded.")


def mask_for_import(
    lake: Lake, *, mask: bool | None, enrichments: Path | None
) -> Callable[[bytes], bytes] | None:
    """What an archive's lines must go through, if anything. `mask` is the user's choice.

    It never guesses: a value that is left clear is a leak, and one hashed twice matches nothing.
    """
    seals = "failures" in lake.names() and Guard(lake.table("failures")).seals
    if mask is False or not (seals or mask or enrichments):
        return None
    noted = record.noted(lake.data, enrichments)
    if not (maskers := load_maskers(noted.enrichments if noted else None)):
        raise PisteError(
            "The archive may need masking, and no mask is configured here. Give the enrich "
            "stage's --enrichments folder, or --no-mask to import the events as they are."
        )
    if not mask and (hashing := [it.name for it in maskers if it.name not in _SAFE_TO_REPEAT]):
        raise PisteError(
            f"This lake's events go through {' and '.join(hashing)}. Give --mask if the archive "
            "holds the real values, or --no-mask if the pipeline that wrote it has masked them."
        )
    return partial(masked, maskers)


def make_key(
    data: PathLike = "piste-data",
    *,
    lake: str | None = None,
    seal: bool = False,
    replace: bool = False,
) -> str:
    """Check the lake's key, or make it if there is none. Returns the file or variable it is in.

    With `seal`, a stand-alone loader seals from now on. `replace` gives up a lost key.
    """
    table = Table(location := Lake.of(data, lake), failures.LAYOUT)
    key.ensure_key(table, replace=replace)
    if seal:
        Guard(table).start_sealing()
    return key.VARIABLE if os.environ.get(key.VARIABLE) else str(location.data / key.FILE)


def _forms(maskers: Sequence[Enrichment], kind: Id, value: str) -> set[str]:
    fields = (field for field, held in erasures.EVENT_COLUMNS.items() if held is kind)
    text = value.encode(errors="replace").decode()
    return {form for field in fields for form in masked_forms(maskers, field, text)}


def _is_running(data: Path) -> bool:
    with suppress(FileNotFoundError), (data / "up.lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _out_of_reach(lake: Lake, *, knows_masks: bool) -> Iterator[str]:
    yield "Any Kafka, Kinesis, NSQ or other machine's stream, until its retention ends."
    if not knows_masks:
        yield "Pseudonyms of these ids, if enrich makes any: give its --enrichments folder."
    if any(map(erasure.holds_hits, lake.tables())):
        yield "Adobe's deliveries where they were read, and their copies in outputs.raw."
    if not lake.folder.is_local:
        yield f"Deleted files in {lake.url}, if the bucket has versioning or soft delete."
    yield "Warehouses, until the next `piste export`, and their time travel after it."
    yield "Backups, imported archives and extracts."
