"""The streams of `piste up`, for stages that run apart on one machine."""

from pathlib import Path

from pydantic import Field

from piste.streams.embedded import EmbeddedStream, StreamSettings, file_of
from piste.streams.endpoint import Endpoint
from piste.streams.protocol import Stream


class EmbeddedEndpoint(Endpoint, StreamSettings):
    """A SQLite file under `--data`. It has no partitions, so run one instance of each reader."""

    WITHOUT_EFFECT = ("appName", "partitionKey")

    name: str | None = Field(
        default=None,
        pattern=r"^\w[\w.-]*$",
        description="The file's name. The default is `raw`, `enriched` or `bad`.",
    )

    max_bytes: int = Field(
        default=64 << 20, ge=2000, description="A larger record becomes a size-violation row."
    )

    def open(self, role: str, data: Path) -> Stream:
        return EmbeddedStream(file_of(data, self.name or role), self)


ENDPOINT = EmbeddedEndpoint
