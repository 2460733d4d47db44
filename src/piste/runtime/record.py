"""What `piste up` last ran with, kept in the data folder so that a replay enriches the same way.

It holds paths and the settings that bear on enrich. Secrets stay in the user's own files.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr, ValidationError

from piste import config, disk
from piste.errors import PisteError
from piste.runtime.options import Options, UpSettings

FORMAT = 1
FILE = "up.json"

_BEAR_ON_REPLAY: Any = {"enrich": True, "loader": {"duplicate_window"}, "registry": {"database"}}
_READERS: dict[str, Callable[[Path], object]] = {
    ".json": config.read_document,
    ".hocon": config.read_hocon,
    ".py": config.read_text,
}


class _Record(BaseModel):
    format: int = FORMAT
    schemas: list[Path] = []
    resolver: Path | None = None
    offline: bool = False
    enrichments: Path | None = None
    enrichments_digest: str | None = None
    default_enrichments: bool = True
    fallback_network_user_id: str | None = None
    config: Path | None = None
    settings: dict[str, Any] | None = {}
    """None if they hold a secret, and so must be read from `config`."""


@dataclass(frozen=True)
class Overrides:
    """Each that is set takes the place of what was recorded."""

    config: Path | None = None
    schemas: Sequence[Path] = ()
    resolver: Path | None = None
    enrichments: Path | None = None
    offline: bool = False


class _HoldsSecretError(Exception):
    pass


def digest(enrichments: Path | None) -> str | None:
    """Of the code and values in an enrichments folder, environment variables filled in."""
    if enrichments is None or not enrichments.is_dir():
        return None
    values = [
        _READERS[path.suffix.lower()](path)
        for path in sorted(enrichments.iterdir())
        if path.suffix.lower() in _READERS and not path.name.startswith(".")
    ]
    return sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def require_unchanged(enrichments: Path | None, recorded: str | None) -> None:
    if digest(enrichments) != recorded:
        raise PisteError(
            f"The enrichments in {enrichments} are not those that `piste up` started with. "
            "Restart it, or give --enrichments to use them as they are now."
        )


def write(options: Options, enrichments_digest: str | None, config_file: Path | None) -> None:
    given = options.settings.model_dump(include=_BEAR_ON_REPLAY, exclude_unset=True, by_alias=True)
    try:
        settings = json.loads(json.dumps(given, default=_as_setting))
    except _HoldsSecretError:
        settings = None
    resolver = options.resolver_file
    assert resolver is None or isinstance(resolver, Path)
    record = _Record(
        schemas=[folder.absolute() for folder in options.schema_folders],
        resolver=resolver and resolver.absolute(),
        offline=options.offline,
        enrichments=options.enrichments and options.enrichments.absolute(),
        enrichments_digest=enrichments_digest,
        default_enrichments=options.default_enrichments,
        fallback_network_user_id=options.settings.collector.cookie_bounce.fallback_network_user_id,
        config=config_file and config_file.absolute(),
        settings=settings,
    )
    with disk.outages(options.data / FILE):
        disk.write(options.data / FILE, json.dumps(record.model_dump(mode="json"), indent=2))


def read(data: Path, lake: str | None = None, overrides: Overrides | None = None) -> Options:
    """The options to enrich with. It refuses to guess: leaving out a mask would leak."""
    given, record = overrides or Overrides(), _load(data / FILE)
    if record is None and given.enrichments is None:
        raise PisteError(
            f"{data} has no record of how events are enriched. Start `piste up` on it once. Or, "
            "if stand-alone stages write the lake, give their --enrichments folder (an empty one "
            "for none) with their --resolver or --schemas."
        )
    record = record or _Record(default_enrichments=False)
    if given.enrichments is None:
        require_unchanged(record.enrichments, record.enrichments_digest)
    return Options(
        data,
        _settings(record, given.config, data / FILE),
        schema_folders=tuple(given.schemas or record.schemas),
        resolver_file=given.resolver or record.resolver,
        enrichments=given.enrichments or record.enrichments,
        offline=given.offline or record.offline,
        lake=lake,
        default_enrichments=record.default_enrichments,
    )


def noted(data: Path, enrichments: Path | None) -> _Record | None:
    """How ids are masked, with `enrichments` in place of what was recorded. None if unknown."""
    record = _load(data / FILE)
    if enrichments:
        return (record or _Record()).model_copy(update={"enrichments": enrichments})
    if record:
        require_unchanged(record.enrichments, record.enrichments_digest)
    return record


def _load(path: Path) -> _Record | None:
    if not path.exists():
        return None
    try:
        values = json.loads(config.read_text(path))
        disk.check_format(path, values["format"], FORMAT)
        return _Record.model_validate(values)
    except (ValidationError, ValueError, LookupError, TypeError) as error:
        raise PisteError(f"{path} is damaged. Start `piste up` to write it again.") from error


def _settings(record: _Record, config_file: Path | None, source: Path) -> UpSettings:
    if config_file is None and record.settings is not None:
        return config.parse(UpSettings, record.settings, source)
    if not (config_file := config_file or record.config):
        raise PisteError(
            "The settings of `piste up` hold a password, which is not recorded. "
            "Give its --config file."
        )
    return UpSettings.read(config_file)


def _as_setting(value: object) -> str:
    if isinstance(value, SecretStr):
        raise _HoldsSecretError
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f} seconds"
    return str(value.absolute() if isinstance(value, Path) else value)
