"""The collector's settings, under Snowplow's names."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from piste.config import Duration, Settings
from piste.serving import ShutdownSettings

Domain = Annotated[str, Field(pattern=r"^[A-Za-z0-9.-]+$")]


class CookieSettings(Settings):
    enabled: bool = True
    name: str = Field(default="sp", pattern=r"^[\w!#$%&'*+.^`|~-]+$")
    expiration: Duration = timedelta(days=365)
    domains: list[Domain] = Field(default=[], description="The first to match `Origin` is used.")
    fallback_domain: Domain | None = None
    secure: bool = True
    http_only: bool = True
    same_site: Literal["None", "Lax", "Strict"] = "None"


class CorsSettings(Settings):
    access_control_max_age: Duration = timedelta(hours=1)


class CollectorSettings(ShutdownSettings):
    cookie: CookieSettings = CookieSettings()
    cors: CorsSettings = CorsSettings()
