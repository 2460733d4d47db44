"""The settings of the collector's ports, limits and metrics."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from piste.collector.value_types import Port, Text
from piste.config import Duration, Settings
from piste.serving.settings import IDLE_TIMEOUT, MAX_HEADER_BYTES, MAX_URL_BYTES

_NO_EFFECT = "Accepted, with no effect."


def _must_be_off(enabled: bool) -> bool:
    if enabled:
        raise ValueError("Piste does not have this feature; turn it off")
    return enabled


Ignored = Annotated[Any, Field(description=_NO_EFFECT)]
Unsupported = Annotated[bool, AfterValidator(_must_be_off), Field(description="Must be off.")]


def ignored_keys(settings: Settings, prefix: str = "") -> Iterator[str]:
    """The keys that were given and have no effect."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, Settings):
            yield from ignored_keys(value, f"{prefix}{field.alias}.")
        elif field.description == _NO_EFFECT and value is not None:
            yield f"{prefix}{field.alias}"


class SslSettings(Settings):
    enable: bool = Field(default=False, description="Whether HTTPS is served.")
    port: Port = Field(default=443, description="Its port, on the same address as HTTP.")
    redirect: bool = Field(default=False, description="Whether HTTP requests are sent to HTTPS.")
    certificate: Path | None = Field(
        default=None, description="A PEM file with the certificate and its chain."
    )
    key: Path | None = Field(
        default=None, description="A PEM file with the private key, if `certificate` lacks it."
    )
    key_password: SecretStr | None = Field(default=None, description="The key's password.")

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.enable and not self.certificate:
            raise ValueError(
                "set certificate and key to PEM files; `openssl pkcs12 -in STORE.p12 -nodes` "
                "takes both out of a Java key store"
            )
        if self.redirect and not self.enable:
            raise ValueError("redirect needs enable; turn on both, or neither")
        return self


class NetworkingSettings(Settings):
    idle_timeout: Duration = Field(
        default=IDLE_TIMEOUT, description="How long an unused connection stays open."
    )
    body_read_timeout: Duration = Field(
        default=timedelta(seconds=20), description="How long a client has to send a body."
    )
    response_header_timeout: Duration | None = Field(
        default=None, description="How long a request may wait in all, before it gets 503."
    )
    max_request_line_length: int = Field(
        default=MAX_URL_BYTES, gt=0, description="The longest URL, in bytes."
    )
    max_headers_length: int = Field(
        default=MAX_HEADER_BYTES, gt=0, description="The longest header, in bytes."
    )
    drop_payload_size: int = Field(
        default=8 << 20, gt=0, le=32 << 20, description="The largest body, in bytes."
    )
    max_payload_size: Ignored = None
    max_connections: Ignored = None


class StatsdSettings(Settings):
    enabled: bool = Field(default=False, description="Whether counts of requests go to StatsD.")
    hostname: str = Field(default="localhost", description="The StatsD server.")
    port: Port = Field(default=8125, description="Its UDP port.")
    period: Duration = Field(
        default=timedelta(seconds=10), description="The time between two reports."
    )
    prefix: str = Field(default="snowplow.collector", description="The start of a metric's name.")
    tags: dict[str, Text] = Field(default={}, description="Tags for every metric.")


class MetricsSettings(Settings):
    statsd: StatsdSettings = Field(default=StatsdSettings(), description="Reports to StatsD.")


class MonitoringSettings(Settings):
    metrics: MetricsSettings = Field(default=MetricsSettings(), description="Counts of requests.")
