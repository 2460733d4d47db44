"""The settings of the collector's cookies."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from piste.collector.value_types import Domain, MayBeBlank, Text, Token
from piste.config import Duration, Settings
from piste.model.event import UUID_PATTERN

SameSite = Annotated[
    Literal["None", "Lax", "Strict"] | None,
    BeforeValidator(lambda value: value.capitalize() if isinstance(value, str) else value),
]


class CookieSettings(Settings):
    enabled: bool = Field(default=True, description="Whether the cookie is set and read.")
    name: Token = Field(default="sp", description="The cookie's name.")
    expiration: Duration = Field(
        default=timedelta(days=365), description="How long it lasts after the latest request."
    )
    domains: list[Domain] = Field(default=[], description="The first to match `Origin` is used.")
    fallback_domain: Annotated[Domain | None, MayBeBlank] = Field(
        default=None, description="The domain if none of `domains` matches."
    )
    domain: Annotated[Domain | None, MayBeBlank] = Field(
        default=None, description="R93's name for `fallbackDomain`."
    )
    secure: bool = Field(default=True, description="Whether it is only for HTTPS.")
    http_only: bool = Field(default=True, description="Whether it is hidden from scripts.")
    same_site: SameSite = Field(
        default="None", description="Its `SameSite` attribute. `null` leaves that out."
    )
    client_cookie_name: Annotated[Token | None, MayBeBlank] = Field(
        default=None, description="A second cookie with the same id, which scripts can read."
    )


class BounceSettings(Settings):
    enabled: bool = Field(
        default=False, description="Whether a pixel request without the cookie is redirected once."
    )
    name: Annotated[str, MayBeBlank] = Field(
        default="n3pc", pattern=r"^[A-Za-z0-9_.~-]+$", description="The second request's marker."
    )
    fallback_network_user_id: Annotated[str, MayBeBlank] = Field(
        default="00000000-0000-4000-A000-000000000000",
        pattern=f"^{UUID_PATTERN}$",
        description="The id for browsers that do not send the cookie back.",
    )
    forwarded_protocol_header: Annotated[Token | None, MayBeBlank] = Field(
        default=None, description="The header in which your proxy says `http` or `https`."
    )


class DoNotTrackSettings(Settings):
    enabled: bool = Field(
        default=False, description="Whether requests with this cookie go unrecorded."
    )
    name: Annotated[Token | None, MayBeBlank] = Field(
        default=None, description="The cookie's name."
    )
    value: Text = Field(default="", description="A regular expression for its whole value.")

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.enabled and not self.name:
            raise ValueError("name the cookie, or turn this off")
        try:
            re.compile(self.value)
        except re.error as error:
            raise ValueError(f"value is no regular expression ({error})") from None
        return self
