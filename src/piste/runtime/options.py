"""What the stages were asked to do, and where they keep things."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import field_validator

from piste import config
from piste.collector.settings import CollectorSettings
from piste.config import Document, Settings
from piste.enrich.settings import EnrichSettings
from piste.errors import PisteError
from piste.lake.settings import LoaderSettings
from piste.registry.settings import RegistrySettings
from piste.streams import Stream
from piste.streams.embedded import EmbeddedStream, StreamSettings, file_of
from piste.streams.metered import Metered

if TYPE_CHECKING:
    from piste.iglu.resolver import Resolver

STREAMS = ("raw", "enriched", "bad")
READERS = {"raw": "enrich", "enriched": "loader", "bad": "loader"}
"""The stage that reads each stream, which is also the name of its group."""


class UpSettings(Settings):
    """The file that `--config` names."""

    collector: CollectorSettings = CollectorSettings()
    enrich: EnrichSettings = EnrichSettings()
    streams: StreamSettings = StreamSettings()
    loader: LoaderSettings = LoaderSettings()
    registry: RegistrySettings = RegistrySettings()

    @field_validator("collector")
    @classmethod
    def _leaves_the_address_to_options(cls, collector: CollectorSettings) -> CollectorSettings:
        if collector.model_fields_set & {"interface", "port"}:
            raise ValueError("it is served on --host and --port; remove interface and port")
        return collector

    @field_validator("registry")
    @classmethod
    def _suits_a_pipeline(cls, registry: RegistrySettings) -> RegistrySettings:
        if registry.database.type == "dummy":
            raise ValueError("the stages cannot share a dummy database; use sqlite or postgres")
        if registry.repo_server.model_fields_set & {"interface", "port"}:
            raise ValueError("it is served on --admin-port; remove repoServer's interface and port")
        return registry

    @property
    def stopping_seconds(self) -> float:
        """How long the two servers are meant to go on serving once they are told to stop."""
        servers = (self.collector, self.registry)
        return sum(server.pre_termination_period.total_seconds() for server in servers)

    @staticmethod
    def read(path: Path | None) -> "UpSettings":
        return config.parse(UpSettings, config.read_hocon(path) if path else {}, path)


@dataclass(frozen=True)
class Options:
    data: Path
    settings: UpSettings
    schema_folders: tuple[Path, ...] = ()
    resolver_file: Path | Document | None = None
    enrichments: Path | None = None
    offline: bool = False
    lake: str | None = None
    """Where the tables are, if not in the data folder."""
    workers: int = 1
    """How many processes enrich, and the loader too, may use while it is behind."""
    force_download: bool = False
    """Whether enrich fetches its assets anew at launch."""
    default_enrichments: bool = True
    """Whether the enrichments that need no configuring run unasked."""
    inline_enrichments: tuple[Document, ...] = ()
    """Each is what one file in the `enrichments` folder would hold."""
    own_registry: bool = True
    """Whether schemas are also looked for in the data folder's registry."""
    brokers: Mapping[str, Callable[[], Stream]] = field(default_factory=dict)
    """What opens each of the streams that are not in the data folder."""

    def make_data_folder(self) -> None:
        with self.using_data_folder():
            self.data.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def using_data_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PisteError(
                f"Cannot use {self.data} as the data folder: {error.strerror}. "
                "Choose another --data."
            ) from error

    def open_stream(self, name: str) -> Stream:
        stream = self.brokers[name]() if name in self.brokers else self.open_embedded(name)
        return Metered(stream, name)

    def open_embedded(self, name: str) -> EmbeddedStream:
        stream = EmbeddedStream(file_of(self.data, name), self.settings.streams)
        stream.is_entrance = name == "raw"
        return stream

    def resolver(self) -> "Resolver":
        # Imported here, so that the collector and the supervisor never load a validator.
        from piste.iglu.settings import SchemaSettings, build_resolver
        from piste.registry.source import Published

        cache = self.data / "iglu-central"
        database = self.settings.registry.database
        registry = Published(database, self.data) if self.own_registry else None
        return build_resolver(
            SchemaSettings(cache, self.schema_folders, self.resolver_file, self.offline, registry)
        )
