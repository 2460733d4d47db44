"""What `piste up` was asked to do, and where it keeps things."""

from dataclasses import dataclass
from pathlib import Path

from piste import config
from piste.collector.settings import CollectorSettings
from piste.config import Settings
from piste.lake.settings import LoaderSettings
from piste.streams.embedded import EmbeddedStream, StreamSettings

STREAMS = ("raw", "enriched", "bad")


class UpSettings(Settings):
    """The file that `--config` names."""

    collector: CollectorSettings = CollectorSettings()
    streams: StreamSettings = StreamSettings()
    loader: LoaderSettings = LoaderSettings()

    @staticmethod
    def read(path: Path | None) -> "UpSettings":
        return config.parse(UpSettings, config.read_hocon(path) if path else {}, path)


@dataclass(frozen=True)
class Options:
    data: Path
    host: str
    port: int
    admin_port: int
    settings: UpSettings
    schema_folders: tuple[Path, ...] = ()
    resolver_file: Path | None = None
    enrichments: Path | None = None
    offline: bool = False

    def open_stream(self, name: str) -> EmbeddedStream:
        return EmbeddedStream(self.data / "streams" / f"{name}.sqlite", self.settings.streams)
