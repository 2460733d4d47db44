"""The loader's settings, apart from the loader so that reading them loads no Arrow."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated

from pydantic import Field, field_validator

from piste.config import Duration, Settings


class LoaderSettings(Settings):
    duplicate_window: Duration = Field(
        default=timedelta(days=7),
        gt=timedelta(0),
        description="How long after an event is loaded a retry of it is still dropped.",
    )
    reader_grace: Duration = Field(
        default=timedelta(hours=1),
        ge=timedelta(seconds=1),
        description="How long a replaced file is kept for the queries that began before.",
    )
    retention: dict[str, Annotated[Duration, Field(ge=timedelta(days=1))]] = Field(
        default={}, description="By table, how long its rows are kept. For ever if not named."
    )

    @field_validator("retention", mode="before")
    @classmethod
    def _by_table(cls, given: object) -> object:
        """HOCON reads `shop.hits` as a block within a block."""
        if not isinstance(given, Mapping):
            return given
        flat: dict[str, object] = {}
        for name, value in given.items():
            inner = value if isinstance(value, Mapping) else {"": value}
            flat |= {f"{name}.{table}".rstrip("."): kept for table, kept in inner.items()}
        return flat
