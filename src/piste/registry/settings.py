"""The registry's settings, under Iglu Server's names."""

import logging
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, model_validator

from piste import config
from piste.config import Duration, Settings
from piste.model.jsontext import MAX_DEPTH
from piste.serving.settings import IDLE_TIMEOUT, HstsSettings, ShutdownSettings

log = logging.getLogger(__name__)

_WITHOUT_EFFECT = (
    "akka",
    "debug",
    "license",
    "pekko",
    "telemetry",
    "repoServer.maxConnections",
    "repoServer.threadPool",
    "database.driver",
    "database.enableStartupChecks",
    "database.connectThreads",
    "database.pool",
)


class DatabaseSettings(Settings):
    type: Literal["sqlite", "postgres", "dummy"] = Field(
        default="sqlite", description="With a `host`, `postgres`. `dummy` is in memory."
    )
    path: Path | None = Field(default=None, description="SQLite's file.")
    host: str | None = Field(default=None, description="The PostgreSQL server.")
    port: int = Field(default=5432, ge=1, le=65535, description="Its port.")
    dbname: str | None = Field(default=None, description="The database on it.")
    username: str | None = Field(default=None, description="The role to log in as.")
    password: SecretStr | None = Field(default=None, description="Its password.")
    max_pool_size: int = Field(default=5, ge=1, description="Connections for each process.")

    @model_validator(mode="before")
    @classmethod
    def _as_iglu_server_reads_it(cls, values: Any) -> Any:
        has_host = isinstance(values, dict) and "host" in values
        return {"type": "postgres"} | values if has_host else values

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        missing = [name for name in ("host", "dbname", "username") if not getattr(self, name)]
        if self.type == "postgres" and missing:
            raise ValueError(f"postgres needs {', '.join(missing)}")
        if self.type == "postgres" and self.path:
            raise ValueError("path is for sqlite; remove it, or change the type")
        return self


class ServerSettings(Settings):
    interface: str = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(default=8080, ge=0, le=65535, description="The port to listen on.")
    idle_timeout: Duration = Field(
        default=IDLE_TIMEOUT, description="How long an unused connection stays open."
    )
    max_payload_size: int = Field(default=100_000, ge=1, description="The largest body, in bytes.")
    hsts: HstsSettings = HstsSettings()


class Webhook(Settings):
    uri: str = Field(pattern="^https?://[^/]", description="Is told of each published schema.")
    vendor_prefixes: list[str] = Field(default=[], description="Without any, every vendor.")
    use_post: bool = Field(default=False, description="Whether it is told by POST, and not GET.")


class WebhookSettings(Settings):
    schema_published: tuple[Webhook, ...] = ()


class SwaggerSettings(Settings):
    base_url: str = Field(default="", description="The server's URL in the OpenAPI document.")


class RegistrySettings(ShutdownSettings):
    repo_server: ServerSettings = ServerSettings()
    database: DatabaseSettings = DatabaseSettings()
    super_api_key: SecretStr | None = Field(
        default=None, description="A key that may do everything."
    )
    patches_allowed: bool = Field(
        default=False, description="Whether versions can be replaced and deleted."
    )
    max_json_depth: int = Field(
        default=MAX_DEPTH, ge=2, le=100, description="How deep the JSON of a request may nest."
    )
    webhooks: WebhookSettings = WebhookSettings()
    swagger: SwaggerSettings = SwaggerSettings()

    @staticmethod
    def read(path: Path | None) -> "RegistrySettings":
        """Read an Iglu Server config file."""
        values = config.read_hocon(path) if path else {}
        if isinstance(values.get("iglu"), dict):
            wrapped = values.pop("iglu")
            values = _merged(values, wrapped)
        _keep_pool_size(values.get("database"))
        if unused := [key for key in _WITHOUT_EFFECT if config.take(values, key) not in (None, {})]:
            log.info("%s: these have no effect in Piste: %s.", path, ", ".join(unused))
        return config.parse(RegistrySettings, values, path)


def folder_in(data: Path) -> Path:
    """Where the registry keeps its files in a data folder."""
    return data / "registry"


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _keep_pool_size(database: Any) -> None:
    pool = database.get("pool") if isinstance(database, dict) else None
    if isinstance(pool, dict) and "maximumPoolSize" in pool:
        database["maxPoolSize"] = pool.pop("maximumPoolSize")
