"""The files that enrichments need, kept between launches and refreshed in the background.

A copy enters the cache only after its enrichment has accepted it, and by a rename. So a failed or
corrupt download changes nothing, and a file that is mapped into memory is never written to.
"""

import json
import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, model_validator

from piste import disk
from piste.config import Settings, Url
from piste.errors import PisteError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 300.0
_ABANDONED_SECONDS = 86_400


_URI = "A folder: a path, or a file, http(s), s3 or gs URL."
_DATABASE = "The file's name in that folder."


class Asset(Settings):
    uri: Url = Field(repr=False, description=_URI)
    database: str = Field(min_length=1, description=_DATABASE)

    @property
    def location(self) -> Path | str:
        """The file's path if it is local, or else its URL."""
        url = urlsplit(self.uri)
        if url.scheme in ("", "file"):
            folder = unquote(url.netloc + url.path) if url.scheme else self.uri
            return Path(folder).expanduser().absolute() / self.database
        return url._replace(path=f"{url.path.removesuffix('/')}/{self.database}").geturl()


class OptionalAsset(Settings):
    """The parameters of an enrichment that can do without its one file."""

    uri: Url | None = Field(default=None, repr=False, description=_URI)
    database: str | None = Field(default=None, description=_DATABASE)

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if bool(self.uri) != bool(self.database):
            raise ValueError("give both uri and database, or neither")
        return self

    @property
    def asset(self) -> Asset | None:
        return Asset(uri=self.uri, database=self.database) if self.uri and self.database else None


def read_yaml(file: Path) -> Any:
    """The content of a YAML or JSON asset."""
    text = file.read_text(encoding="utf-8-sig")
    if text.lstrip().startswith("{"):
        return json.loads(text)
    import yaml

    return yaml.load(text, yaml.CBaseLoader)  # Every scalar as text: version 10 is not a number.


@dataclass
class _Held:
    asset: Asset
    use: Callable[[Path], None]
    file: Path
    digest: bytes = b""
    """Of the copy in use."""
    fetched_at: float = 0.0


class Assets:
    def __init__(self, cache: Path, *, force_download: bool = False) -> None:
        self._cache = cache
        self._force_download = force_download
        self._held: list[_Held] = []

    def supply(self, asset: Asset, use: Callable[[Path], None]) -> None:
        """Call `use` with the file now, and whenever `keep_fresh` finds that it has changed."""
        digest = sha256(str(asset.location).encode()).hexdigest()[:16]
        held = _Held(asset, use, self._cache / f"{digest}-{Path(asset.database).name}")
        self._held.append(held)
        # A local file costs nothing to read again, and its owner expects an edit to count.
        if not (self._force_download or isinstance(asset.location, Path)) and _use_cached(held):
            return
        try:
            self._fetch(held)
        except PisteError as error:
            if not _use_cached(held):
                raise PisteError(str(error)) from None
            log.warning("Using the copy of %s from an earlier launch. %s", asset.database, error)

    def keep_fresh(self, seconds: float, stop: Event) -> None:
        """Until `stop`, fetch each file again once its copy is this old, by whichever launch."""
        due = [held.fetched_at + seconds for held in self._held]
        while due and not stop.wait(max(0.0, min(due) - time.time())):
            position = due.index(min(due))
            held = self._held[position]
            try:
                self._fetch(held)
                due[position] = time.time() + seconds
            except PisteError as error:
                log.warning("The old copy of %s stays in use. %s", held.asset.database, error)
                due[position] = time.time() + min(seconds, _RETRY_SECONDS)

    def _fetch(self, held: _Held) -> None:
        try:
            disk.make_folder(self._cache)
            self._sweep()
            with TemporaryDirectory(dir=self._cache, prefix=".") as scratch:
                draft = Path(scratch, "draft")
                if isinstance(location := held.asset.location, Path):
                    shutil.copyfile(location, draft)
                else:
                    # Imported here because it loads Arrow, which enrich otherwise does without.
                    from piste.storage.download import download

                    download(location, draft)
                    log.info("Downloaded %s.", held.asset.database)
                _use(held, draft)
                disk.sync(draft)
                draft.replace(held.file)
        except OSError as error:
            raise PisteError(
                f"Cannot copy {held.asset.database}: {error}. Check the path and the disk."
            ) from error

    def _sweep(self) -> None:
        """Remove what a killed download left."""
        for scratch in self._cache.glob(".*"):
            with suppress(FileNotFoundError):
                if time.time() - scratch.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(scratch, ignore_errors=True)


def _use_cached(held: _Held) -> bool:
    try:
        _use(held, held.file)
    except (PisteError, OSError):
        return False
    return True


def _use(held: _Held, file: Path) -> None:
    with file.open("rb") as content:
        digest = file_digest(content, "sha256").digest()
    if digest != held.digest:
        try:
            held.use(file)
        except Exception as error:  # Each format's parser has errors of its own.
            reason = " ".join(str(error).replace(str(file), "the file").split())[:200].rstrip(".")
            raise PisteError(
                f"{held.asset.database} cannot be used: {reason}. Check the file at its source."
            ) from error
    held.digest, held.fetched_at = digest, file.stat().st_mtime
