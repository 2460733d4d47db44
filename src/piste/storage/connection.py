"""The file system behind a URL, and its errors in words that show no secret."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import SplitResult, unquote

import pyarrow as pa
from pyarrow import fs

from piste.errors import PisteError, TransientError
from piste.storage import buckets

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Connection:
    """To the local disk, unless it is a `Remote`."""

    cure = "the path, your access and the free space"

    def __init__(self) -> None:
        self.files: fs.FileSystem = fs.LocalFileSystem()
        self.failures: tuple[type[Exception], ...] = (OSError,)
        self._secrets: list[str] = []

    @contextmanager
    def outages(self, shown: str, *others: type[Exception]) -> Iterator[None]:
        try:
            yield
        except (*self.failures, *others) as error:
            cause = " ".join(_COLOURS.sub("", str(error)).split()) or type(error).__name__
            for secret in filter(None, self._secrets):
                cause = cause.replace(secret, "***")
            message = f"Cannot use {shown}: {cause.rstrip('.')}. Check {self.cure}."
            raise TransientError(message) from None


class Remote(Connection):
    cure = "the address and your access"

    def __init__(self, url: SplitResult) -> None:
        super().__init__()
        self.shown = f"{url.scheme}://{re.sub(':.*@', '@', url.netloc)}{url.path}"
        self._secrets = [url.password or "", unquote(url.password or ""), url.query]
        if url.scheme in buckets.SCHEMES:
            self._secrets += buckets.secrets()
            with self.outages(self.shown, pa.ArrowException):
                self.files, self.root = buckets.connect(url)
        elif url.scheme == "sftp":
            from piste.storage import sftp

            self.failures += (pa.ArrowException, *sftp.FAILURES)
            with self.outages(self.shown):
                self.files, self.root = sftp.connect(url, url.port or 22), unquote(url.path)
        else:
            raise PisteError(
                f"Cannot open {self.shown}. Use a folder, or an s3, gs, abfss or sftp URL."
            )
