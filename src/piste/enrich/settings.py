"""Enrich's settings, under Snowplow's names."""

import logging
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveInt, field_validator, model_validator

from piste.config import Duration, Settings, take
from piste.errors import suggestion
from piste.model.event import FIELDS
from piste.model.jsontext import MAX_DEPTH

log = logging.getLogger(__name__)

WITHOUT_EFFECT = (
    "akka",
    "blobStorage",
    "concurrency.sink",
    "cpuParallelismFraction",
    "experimental.metadata",
    "http",
    "license",
    "metadata",
    "monitoring",
    "pekko",
    "remoteAdapters.connectionTimeout",
    "remoteAdapters.maxConnections",
    "remoteAdapters.readTimeout",
    "sinkParallelismFraction",
    "telemetry",
)
"""Snowplow's keys that cannot change an event. They are accepted, and named in the log."""

_UNSUPPORTED = {
    "adaptersSchemas": "the webhook adapters' schemas are fixed",
    "experimental.customOutputFormat": "events are always written as TSV",
    "identity": "Piste does not call an identity service",
    "jsAllowedJavaClasses": "scripts cannot call Java",
    "remoteAdapters.configs": "Piste does not call remote adapters",
}


def _only(supported: bool, reason: str) -> AfterValidator:
    def check(value: bool) -> bool:
        if value != supported:
            raise ValueError(f"{reason}; remove the setting")
        return value

    return AfterValidator(check)


_AcceptInvalid = Annotated[
    bool, Field(description="Lets an event through whose atomic fields are too long.")
]
_ExitOnJsCompileError = Annotated[
    bool,
    _only(True, "a script that does not compile always stops start-up"),
    Field(description="Only `true`: a script that does not compile stops start-up."),
]
# Deeper JSON is more than the validator will walk.
_Depth = Annotated[int, Field(ge=3, le=120)]


class Concurrency(Settings):
    enrich: PositiveInt = Field(
        default=32, description="How many API or SQL lookups may be under way at once."
    )


class FeatureFlags(Settings):
    accept_invalid: _AcceptInvalid = False
    exit_on_js_compile_error: _ExitOnJsCompileError = True
    legacy_enrichment_order: Annotated[bool, _only(False, "Piste has only the current order")] = (
        Field(default=False, description="Only `false`: scripts run after `ip_lookups`.")
    )
    try_base64_decoding: bool = Field(
        default=False, description="Also reads raw records that are Thrift in base64."
    )


class Validation(Settings):
    accept_invalid: _AcceptInvalid = False
    exit_on_js_compile_error: _ExitOnJsCompileError = True
    atomic_fields_limits: dict[str, PositiveInt] = Field(
        default={}, description="The longest value of each field named, in place of the usual."
    )
    max_json_depth: _Depth | None = Field(
        default=None, description="Takes the place of the `maxJsonDepth` outside this block."
    )

    @field_validator("atomic_fields_limits")
    @classmethod
    def _names_fields(cls, limits: dict[str, int]) -> dict[str, int]:
        limited = [name for name, spec in FIELDS.items() if spec.limit]
        for name in limits.keys() - limited:
            advice = suggestion(name, limited).removesuffix(".")
            raise ValueError(f"{name} is not a field with a length. {advice}")
        return limits


class EnrichSettings(Settings):
    assets_update_period: Annotated[Duration, Field(gt=timedelta(0))] | None = Field(
        default=None, description="How often enrichments' databases are fetched again, if at all."
    )
    concurrency: Concurrency = Field(default=Concurrency(), description="Work done side by side.")
    feature_flags: FeatureFlags = Field(default=FeatureFlags(), description="Switches.")
    max_json_depth: _Depth = Field(
        default=MAX_DEPTH, description="How deep an event's JSON may nest, envelope included."
    )
    validation: Validation = Field(default=Validation(), description="What makes an event fail.")

    @property
    def json_depth(self) -> int:
        return self.validation.max_json_depth or self.max_json_depth

    @property
    def field_limits(self) -> dict[str, int]:
        """The longest value of each field that is held to one."""
        if self.validation.accept_invalid or self.feature_flags.accept_invalid:
            return {}
        usual = {name: spec.limit for name, spec in FIELDS.items() if spec.limit}
        return usual | self.validation.atomic_fields_limits

    @model_validator(mode="before")
    @classmethod
    def _without_foreign_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = dict(values)
        for key, reason in _UNSUPPORTED.items():
            if take(values, key):
                raise ValueError(f"{key} is not supported: {reason}; remove the setting")
        if unused := [key for key in WITHOUT_EFFECT if take(values, key) is not None]:
            log.info("These enrich settings have no effect in Piste: %s.", ", ".join(unused))
        return values
