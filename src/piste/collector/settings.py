"""The collector's settings, under Snowplow's names."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from piste.collector.cookie_settings import BounceSettings, CookieSettings, DoNotTrackSettings
from piste.collector.server_settings import (
    Ignored,
    MonitoringSettings,
    NetworkingSettings,
    SslSettings,
    Unsupported,
)
from piste.collector.value_types import Domain, HeaderValue, MayBeBlank, Port, Token
from piste.config import Duration, Settings
from piste.serving.settings import HstsSettings, ShutdownSettings

TwoSegments = Annotated[str, Field(pattern=r"^/[^/?#\s]+/[^/?#\s]+$")]


class CorsSettings(Settings):
    access_control_max_age: Duration = Field(
        default=timedelta(hours=1), description="How long a browser may reuse a preflight answer."
    )

    @field_validator("access_control_max_age", mode="before")
    @classmethod
    def _negative_means_no_reuse(cls, value: object) -> object:
        return 0 if str(value).startswith("-") else value


class P3pSettings(Settings):
    policy_ref: HeaderValue = Field(
        default="/w3c/p3p.xml", description="The policy's address, for the `P3P` header."
    )
    compact_policy: HeaderValue = Field(
        default="NOI DSP COR NID PSA OUR IND COM NAV STA",
        alias="CP",
        description="The compact policy, for the `P3P` header.",
    )


class CrossDomainSettings(Settings):
    enabled: bool = Field(default=False, description="Whether `/crossdomain.xml` is served.")
    domains: list[str] = Field(default=["*"], description="The domains that it allows.")
    domain: str | None = Field(default=None, description="One domain, in place of `domains`.")
    secure: bool = Field(default=True, description="Whether it allows only HTTPS.")


class RedirectMacroSettings(Settings):
    enabled: bool = Field(
        default=False, description="Whether a redirect's target can be given the network user id."
    )
    placeholder: Annotated[str, MayBeBlank] = Field(
        default="${SP_NUID}", description="The text that the id replaces."
    )


class RootResponseSettings(Settings):
    enabled: bool = Field(default=False, description="Whether `/` gets this answer, and not 404.")
    status_code: int = Field(default=302, ge=200, le=599, description="The answer's status.")
    headers: dict[Token, HeaderValue] = Field(default={}, description="Its headers, by name.")
    body: str = Field(default="", description="Its body.")


class ExperimentalSettings(Settings):
    warmup: Ignored = None
    enable_amplitude_api: Unsupported = False
    enable_analytics_js_bridge: Unsupported = False


class CompressionSettings(Settings):
    enabled: Unsupported = False
    type: Ignored = None
    gzip_compression_level: Ignored = None
    zstd_compression_level: Ignored = None


class CollectorSettings(ShutdownSettings):
    interface: str = Field(
        default="127.0.0.1", description="The address to listen on. `piste up` has `--host`."
    )
    port: Port = Field(default=8080, description="The port for HTTP. `piste up` has `--port`.")
    ssl: SslSettings = Field(default=SslSettings(), description="HTTPS, on a port of its own.")
    hsts: HstsSettings = Field(default=HstsSettings(), description="Keeps browsers on HTTPS.")
    max_bytes: int | None = Field(
        default=None,
        ge=1000,
        description="Records stay under this size: a larger batch is split, in order.",
    )
    paths: dict[TwoSegments, TwoSegments] = Field(
        default={}, description='Paths of your own, as in `"/a/b" = "/r/tp2"`.'
    )
    cookie: CookieSettings = Field(
        default=CookieSettings(), description="The cookie that holds the network user id."
    )
    cookie_bounce: BounceSettings = Field(
        default=BounceSettings(), description="Finds out whether a browser keeps the cookie."
    )
    do_not_track_cookie: DoNotTrackSettings = Field(
        default=DoNotTrackSettings(), description="A cookie with which visitors opt out."
    )
    enable_default_redirect: bool = Field(
        default=False, description="Whether `/r/tp2?u=URL` records a click and redirects."
    )
    redirect_domains: list[Domain] = Field(
        default=[], description="The only hosts that a redirect may lead to, without subdomains."
    )
    redirect_macro: RedirectMacroSettings = Field(
        default=RedirectMacroSettings(), description="Passes the network user id on in redirects."
    )
    cors: CorsSettings = Field(default=CorsSettings(), description="Cross-origin requests.")
    p3p: P3pSettings = Field(default=P3pSettings(), alias="p3p", description="The `P3P` header.")
    cross_domain: CrossDomainSettings = Field(
        default=CrossDomainSettings(), description="The policy file for Flash and Silverlight."
    )
    root_response: RootResponseSettings = Field(
        default=RootResponseSettings(), description="The answer to GET `/`."
    )
    networking: NetworkingSettings = Field(
        default=NetworkingSettings(), description="Limits on requests."
    )
    monitoring: MonitoringSettings = Field(
        default=MonitoringSettings(), description="Where metrics go."
    )
    use_ip_address_as_partition_key: bool = Field(
        default=False, description="Whether the requests from one address share a partition."
    )
    experimental: ExperimentalSettings = Field(
        default=ExperimentalSettings(), description="Snowplow's experiments."
    )
    compression: CompressionSettings = Field(
        default=CompressionSettings(), description="Snowplow's compression of the raw stream."
    )
    enable_startup_checks: Ignored = None
    debug: Ignored = None
    prometheus_metrics: Ignored = None

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        mapped = any(target.startswith("/r/") for target in self.paths.values())
        if (self.enable_default_redirect or mapped) and not self.redirect_domains:
            raise ValueError(
                "redirects are on, and anyone could use them to disguise a link; "
                "list the hosts that they may lead to in redirectDomains"
            )
        if self.cookie_bounce.enabled and not self.cookie.enabled:
            raise ValueError("cookieBounce.enabled needs cookie.enabled; turn on both, or neither")
        return self
