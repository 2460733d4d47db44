"""The one secret of a lake. The lake holds only its fingerprint, as a counter of `failures`."""

import hmac
import logging
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile

from piste import disk
from piste.errors import PisteError, TransientError
from piste.lake.table import Table

log = logging.getLogger(__name__)

FILE = "privacy.key"
VARIABLE = "PISTE_PRIVACY_KEY"

_FINGERPRINT = "privacy.key"
_PREFIX = "piste-key-1-"
_WRITTEN = re.compile(f"{_PREFIX}([0-9a-fA-F]{{64}})")


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    @cached_property
    def for_sealing(self) -> bytes:
        return hmac.digest(self.secret, b"sealing", "sha256")

    @cached_property
    def for_erasures(self) -> bytes:
        return hmac.digest(self.secret, b"erasures", "sha256")

    @property
    def fingerprint(self) -> int:
        return 1 + int.from_bytes(hmac.digest(self.secret, b"fingerprint", "sha256")[:6])


def has_key(failures: Table) -> bool:
    return bool(failures.counter(_FINGERPRINT))


def key_of(failures: Table) -> Key:
    """The key of a lake that has one. A running stage waits for it to be supplied."""
    key, path = _given(failures.lake.data), failures.lake.data / FILE
    if key and key.fingerprint == failures.counter(_FINGERPRINT):
        return key
    source = VARIABLE if os.environ.get(VARIABLE) else path
    found = f"{source} holds another" if key else f"there is no {path}"
    raise TransientError(
        f"The lake {failures.lake.url} needs its privacy key, and {found}. Copy {FILE} from the "
        f"data folder that made it, or put its content in {VARIABLE}. If it is lost, see "
        "`piste key --help`."
    )


def ensure_key(failures: Table, *, replace: bool = False) -> Key:
    """Give the lake this machine's key, or a new one, unless it has one already."""

    def attempt() -> Key:
        if has_key(failures) and not replace:
            return key_of(failures)
        key = _given(failures.lake.data) or _make(failures.lake.data, failures.lake.url)
        failures.commit([], failures.next_stamp(), {_FINGERPRINT: key.fingerprint})
        return key

    return failures.change(attempt)


def _given(data: Path) -> Key | None:
    if text := os.environ.get(VARIABLE):
        return _parse(text, VARIABLE)
    with disk.outages(data / FILE), suppress(FileNotFoundError):
        return _parse((data / FILE).read_text("utf-8-sig", "replace"), str(data / FILE))
    return None


def _parse(text: str, source: str) -> Key:
    if not (match := _WRITTEN.fullmatch(text.strip())):
        raise PisteError(f"{source} is not a privacy key. Copy the whole of {FILE}, as UTF-8.")
    return Key(bytes.fromhex(match[1]))


def _make(data: Path, lake: str) -> Key:
    if data.is_relative_to(lake):
        raise PisteError(
            f"The privacy key would be inside the lake {lake}, for all its readers to see. "
            "Choose a --data outside it."
        )
    key = Key(secrets.token_bytes(32))
    with disk.outages(data / FILE), NamedTemporaryFile("w", dir=data, delete=False) as draft:
        draft.write(f"{_PREFIX}{key.secret.hex()}\n")  # Only its owner can read such a file.
        draft.flush()
        disk.sync(Path(draft.name))
        Path(draft.name).replace(data / FILE)
        disk.sync(data)
    log.warning("Made the privacy key %s. Keep a copy: the lake now needs it.", data / FILE)
    return key
