"""Where every event is, and how far behind each stage."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from piste.config import Document
from piste.errors import PisteError
from piste.lake.location import Lake
from piste.runtime import arguments, layouts
from piste.runtime.accounts import Accounts, balance
from piste.runtime.layouts.block import Block
from piste.runtime.options import READERS, STREAMS
from piste.streams import ledger
from piste.streams.backends.embedded import EmbeddedEndpoint
from piste.streams.embedded import file_of
from piste.streams.endpoint import Endpoint

File = str | os.PathLike[str]


@dataclass(frozen=True)
class StageLag:
    """What a stage has yet to finish, in whichever of the two its stream can tell."""

    stage: str
    stream: str
    records: int | None
    seconds: float | None


@dataclass(frozen=True)
class Status:
    lags: tuple[StageLag, ...]
    accounts: Accounts | None
    """None on a broker, which keeps no count that commits with the lake's."""

    def as_json(self) -> dict[str, Any]:
        values = asdict(self)
        if self.accounts:
            values["accounts"]["adds_up"] = self.accounts.adds_up
        return values


def status(
    data: File = "piste-data", lake: str | None = None, config: File | Iterable[File] = ()
) -> Status:
    """Look at a pipeline, running or not. `config` is the file of each stand-alone reader."""
    folder, endpoints = Path(data).expanduser(), _endpoints(config)
    behind, paths = _lags(folder, endpoints), _paths(folder, endpoints)
    if len(paths) < len(endpoints):
        return Status(behind, None)

    location = Lake.to_read(folder, lake)
    if not any(path.exists() for path in paths.values()) and not location.names():
        raise PisteError(
            f"There is no pipeline in {data}. Run `piste up` first, or name its data folder. "
            "For stages on a broker, give their --config files."
        )
    return Status(behind, balance(paths, location))


def lags(data: Path, config: Iterable[File] = ()) -> tuple[StageLag, ...]:
    """The quick part of `status`: it opens no table."""
    return _lags(data.expanduser(), _endpoints(config))


def _lags(folder: Path, endpoints: dict[str, Endpoint]) -> tuple[StageLag, ...]:
    found, paths = [], _paths(folder, endpoints)
    for role in filter(endpoints.__contains__, STREAMS):
        if role in paths:
            lag = ledger.read(paths[role], READERS[role], after=None).lag
        else:
            with closing(endpoints[role].open(role, folder)) as stream:
                lag = stream.lag(READERS[role])
        found.append(StageLag(READERS[role], role, *lag))
    return tuple(found)


def _paths(folder: Path, endpoints: dict[str, Endpoint]) -> dict[str, Path]:
    return {
        role: file_of(folder, endpoint.name or role)
        for role, endpoint in endpoints.items()
        if isinstance(endpoint, EmbeddedEndpoint)
    }


def _endpoints(config: File | Iterable[File]) -> dict[str, Endpoint]:
    endpoints: dict[str, Endpoint] = {}
    for file in [config] if isinstance(config, str | os.PathLike) else config:
        endpoints |= _inputs(arguments.config_file(os.fspath(file)))
    if all(isinstance(one, EmbeddedEndpoint) for one in endpoints.values()):
        return dict.fromkeys(STREAMS, EmbeddedEndpoint()) | endpoints
    return endpoints


def _inputs(file: Document) -> dict[str, Endpoint]:
    """The streams that are read by the stages which a file configures."""
    keys = Block.of(file.values)
    inputs: dict[str, Endpoint] = {}
    if any(key in keys for key in ("enrich", "output", "streams.in")):
        inputs["raw"] = layouts.read_enrich(file).streams["raw"]
    if "loader" in keys or ("input" in keys and not inputs):
        inputs |= layouts.read_loader(file).streams
    if not inputs:
        raise PisteError(
            f"{file.source} configures no stage that reads a stream. Give the file of "
            "`piste enrich` or `piste load`. For `piste up`, --data is enough."
        )
    return inputs
