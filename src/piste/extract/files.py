"""Finds the files that a user names, and writes others without harm to them."""

import glob
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from piste.errors import PisteError
from piste.extract import remote
from piste.extract.remote import RemoteFile

STDIN = Path("-")
_OPEN_STREAMS = (Path("/dev"), Path("/dev/fd"))

PathLike = str | os.PathLike[str]
Source = Path | RemoteFile


def find(paths: PathLike | Iterable[PathLike], avoid: Path | None = None) -> list[Source]:
    """Each file once, in the order given, and by name within a folder or glob.

    Markers and the folder `avoid` are entered only by a path that names them.
    """
    avoided = os.path.realpath(avoid) if avoid else None
    found: dict[object, Source] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if "://" in os.fspath(path):
            found |= {file: file for file in remote.find(os.fspath(path), _is_marker)}
            continue
        try:
            for real, file in _expand(os.fspath(path), avoided):
                found.setdefault(real, file)
        except (OSError, RuntimeError) as error:  # RuntimeError: ~ names no home.
            raise PisteError(f"Cannot read {path}: {error}. Check the path.") from error
    if not found:
        raise PisteError("No path was given. Name a file, a folder or a glob.")
    return list(found.values())


def total_size(files: list[Source]) -> int | None:
    """None if any is a pipe."""
    sizes = [*map(size_of, files)]
    return None if None in sizes else sum(filter(None, sizes))


def refuse_to_overwrite(output: Path, files: Iterable[Source]) -> None:
    with suppress(OSError):  # Opening it reports that.
        if S_ISREG((target := output.stat()).st_mode) and any(
            (found := _status(file)) and os.path.samestat(target, found) for file in files
        ):
            raise PisteError(f"{output} is one of the files to read. Write somewhere else.")


@contextmanager
def whole(output: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `output` only if the block ends well. Raises `OSError`."""
    # /dev/stderr may lead to a file that the shell is appending to.
    if output.exists() and (output.parent in _OPEN_STREAMS or not output.is_file()):
        with output.open("ab") as stream:
            yield stream
        return
    target = Path(os.path.realpath(output))
    draft = target.with_name(f".piste-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            if target.exists():  # A private file stays private.
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def cannot_write(output: Path, error: OSError) -> PisteError:
    return PisteError(
        f"Cannot write {output}: {error.strerror or error}. Check its folder and the free space."
    )


def size_of(file: Source) -> int | None:
    if isinstance(file, RemoteFile):
        return file.entry.size
    found = file != STDIN and _status(file)
    return found.st_size if found and S_ISREG(found.st_mode) else None


def _status(file: Source) -> os.stat_result | None:
    with suppress(OSError):  # Opening the file reports it.
        if isinstance(file, Path):
            return os.fstat(sys.stdin.fileno()) if file == STDIN else file.stat()
    return None


def _expand(text: str, avoided: str | None) -> list[tuple[str, Path]]:
    """Each file, after its real path."""
    path = Path(text).expanduser()
    if text and (path == STDIN or path.exists()):
        matches = [path]
    else:
        # A folder that exists is taken as it is spelled, brackets and all.
        root = next((parent for parent in path.parents if parent.is_dir()), Path())
        pattern = str(glob.escape(str(root)) / path.relative_to(root))
        names = glob.glob(pattern, recursive=True) if text else []  # noqa: PTH207
        matches = [Path(name) for name in sorted(names)]
    if not matches:
        raise PisteError(f"No file or folder matches {text!r}. Check the path.")
    files: list[tuple[str, Path]] = []
    for match in matches:
        reached = _reached(match, path)
        if not any(_is_marker(one.name) or os.path.realpath(one) == avoided for one in reached):
            real = os.path.realpath(match)
            files += (
                _walk(match, real, avoided)
                if match != STDIN and match.is_dir()
                else [(real, match)]
            )
    if not files:
        raise PisteError(f"There are no event files in {text}. Check the path.")
    return files


def _reached(match: Path, pattern: Path) -> list[Path]:
    """The match, and those of its folders that the pattern does not name."""
    return [step for step in (match, *match.parents) if step.name not in ("", *pattern.parts)]


def _walk(folder: Path, real: str, avoided: str | None) -> Iterator[tuple[str, Path]]:
    for child in sorted(os.scandir(folder), key=lambda child: child.name):
        own = os.path.realpath(child) if child.is_symlink() else f"{real}{os.sep}{child.name}"
        if _is_marker(child.name) or own == avoided:
            continue
        if child.is_dir():
            yield from _walk(folder / child.name, own, avoided)
        else:
            yield own, folder / child.name


def _is_marker(name: str) -> bool:
    """Hadoop's rule: `_SUCCESS`, `_temporary/` and `.part-0.crc` hold no results."""
    return name.startswith(("_", ".")) or name.endswith("_$folder$")
