"""The settings and limits of both servers."""

from datetime import timedelta

from pydantic import Field

from piste.config import Duration, Settings

MAX_URL_BYTES = 32_768
MAX_HEADER_BYTES = 32_768
MAX_HEADERS = 128
IDLE_TIMEOUT = timedelta(seconds=610)
"""Outlasts load balancers, so that they never reuse a closed connection."""


class ShutdownSettings(Settings):
    pre_termination_period: Duration = Field(
        default=timedelta(seconds=1),
        description="How long to go on serving after the signal, while traffic moves away.",
    )
    pre_termination_unhealthy: bool = Field(
        default=False, description="Whether health checks get 503 during that period."
    )
    termination_deadline: Duration = Field(
        default=timedelta(seconds=10),
        description="How long open requests then have, before they are answered with 503.",
    )


class HstsSettings(Settings):
    enable: bool = Field(
        default=False, description="Whether answers have `Strict-Transport-Security`."
    )
    max_age: Duration = Field(
        default=timedelta(days=365), description="How long browsers remember it."
    )

    def headers(self) -> dict[str, str]:
        value = f"max-age={int(self.max_age.total_seconds())}; includeSubDomains"
        return {"Strict-Transport-Security": value} if self.enable else {}
