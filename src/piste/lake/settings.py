"""The loader's settings, apart from the loader so that reading them loads no Arrow."""

from datetime import timedelta

from pydantic import Field

from piste.config import Duration, Settings


class LoaderSettings(Settings):
    duplicate_window: Duration = Field(
        default=timedelta(days=7),
        gt=timedelta(0),
        description="How long after an event is loaded a retry of it is still dropped.",
    )
