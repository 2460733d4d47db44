"""What a key may do, and where the super key comes from."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from piste import config, disk
from piste.errors import PisteError
from piste.model.event import UUID_PATTERN
from piste.registry.settings import RegistrySettings, folder_in

EVERY_VENDOR = "*"
SUPER_KEY_VARIABLE = "IGLU_SUPER_API_KEY"


class Permission(NamedTuple):
    vendor: str | None
    writes: bool = False
    is_super: bool = False

    def may_read(self, vendor: str) -> bool:
        """Vendors match by whole segments: `com.acme` covers `com.acme.web`, not `com.acmex`."""
        if self.vendor is None:
            return False
        return self.vendor in (EVERY_VENDOR, vendor) or vendor.startswith(f"{self.vendor}.")

    def may_write(self, vendor: str) -> bool:
        return self.writes and self.may_read(vendor)


ANONYMOUS = Permission(None)
SUPER = Permission(EVERY_VENDOR, writes=True, is_super=True)


def parse_key(text: str) -> str | None:
    """The key in lower case, or None if it is not a UUID."""
    return text.lower() if re.fullmatch(UUID_PATTERN, text) else None


def require_key(text: str, source: object) -> str:
    if key := parse_key(text.strip()):
        return key
    raise PisteError(f"{source} must be a UUID, such as uuidgen prints.")


def configured_super_key(settings: RegistrySettings) -> str | None:
    if settings.super_api_key:
        return require_key(settings.super_api_key.get_secret_value(), "superApiKey")
    if text := os.environ.get(SUPER_KEY_VARIABLE):
        return require_key(text, SUPER_KEY_VARIABLE)
    return None


def super_key_file(data: Path) -> Path:
    return folder_in(data) / "super-api-key"


def read_super_key(data: Path) -> str | None:
    file = super_key_file(data)
    return require_key(config.read_text(file), f"The key in {file}") if file.exists() else None


def make_super_key(data: Path) -> str:
    """Write a new key to a file that only its owner can read."""
    key, file = str(uuid4()), super_key_file(data)
    draft = file.with_suffix(".new")
    disk.make_folder(file.parent)
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600, exist_ok=False)
    draft.write_text(f"{key}\n")
    disk.sync(draft)
    draft.replace(file)
    disk.sync(file.parent)
    return key
