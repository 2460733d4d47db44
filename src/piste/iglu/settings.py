"""Builds a resolver from the command line's folders and Snowplow's resolver file."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from piste import config
from piste.config import Document, OneOf, Settings, Url
from piste.errors import PisteError
from piste.iglu.resolver import Resolver
from piste.iglu.sources import IGLU_CENTRAL, BuiltIn, Folder, Public, Registry, Source

_REFRESH_SECONDS = 1.0
_REGISTRY_REFRESH_SECONDS = 600.0
_CLIENT_RESOURCES = "/iglu-client-embedded"


class Http(Settings, str_strip_whitespace=True):
    uri: Url = Field(pattern="^https?://")
    apikey: SecretStr | None = None

    @field_validator("apikey")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key and not re.fullmatch("[ -~]*", key.get_secret_value()):
            raise ValueError("it holds a line break or a character beyond ASCII; paste it again")
        return key


class Embedded(Settings):
    path: str


class Connection(OneOf):
    http: Http | None = None
    embedded: Embedded | None = None


class Repository(Settings, str_strip_whitespace=True):
    name: str
    priority: float
    vendor_prefixes: list[str]
    connection: Connection


class ResolverConfig(Settings):
    cache_size: int = 500
    cache_ttl: int | None = Field(default=None, ge=0)
    repositories: list[Repository]


class ResolverFile(Settings):
    uri: str = Field(alias="schema", pattern="^iglu:com.snowplowanalytics.iglu/resolver-config/")
    data: ResolverConfig


@dataclass(frozen=True)
class SchemaSettings:
    cache: Path
    """Where schemas from Iglu Central are kept."""
    folders: tuple[Path, ...] = ()
    resolver_file: Path | Document | None = None
    offline: bool = False
    registry: Source | None = None
    """Piste's own registry."""


def build_resolver(settings: SchemaSettings) -> Resolver:
    """The user's folders, then Piste's registry, their others, the built-ins and Iglu Central."""
    own: list[tuple[Source, list[str]]] = [(Folder(path), [""]) for path in settings.folders]
    if settings.registry:
        own.append((settings.registry, [""]))
    central: dict[str, list[str]] = {IGLU_CENTRAL: []}
    ttl = _REFRESH_SECONDS
    if given := settings.resolver_file:
        if isinstance(given, Path):
            given = Document(str(given), config.read_document(given))
        name, values = given
        file = config.parse(ResolverFile, values, name).data
        # As in Snowplow, a resolver file that leaves Iglu Central out means it.
        central, ttl = {}, _REGISTRY_REFRESH_SECONDS if file.cache_ttl is None else file.cache_ttl
        for repository in sorted(file.repositories, key=_rank):
            http = repository.connection.http
            if http and _is_iglu_central(http.uri):
                central[http.uri] = repository.vendor_prefixes
            elif source := _source(repository, Path(name)):
                own.append((source, repository.vendor_prefixes))

    own_sources = [source for source, _ in own]
    public = [
        Public(Registry(f"Iglu Central ({uri})", uri), settings.cache, own_sources, vendors)
        for uri, vendors in central.items()
        if not settings.offline
    ]
    # The built-ins match every vendor: only a registry that claims the vendor is asked first.
    return Resolver([*own, (BuiltIn(), [""]), *((source, []) for source in public)], ttl)


def _rank(repository: Repository) -> tuple[bool, float]:
    return repository.connection.embedded is None, repository.priority


def _is_iglu_central(uri: str) -> bool:
    return f".{urlsplit(uri).hostname}".endswith(".iglucentral.com")


def _source(repository: Repository, file: Path) -> Source | None:
    if http := repository.connection.http:
        api_key = http.apikey.get_secret_value() if http.apikey else None
        return Registry(repository.name, http.uri, api_key, repository.vendor_prefixes)
    assert repository.connection.embedded
    path = repository.connection.embedded.path
    if path == _CLIENT_RESOURCES:  # What Snowplow's client bundles is among the built-ins.
        return None
    try:
        return Folder(file.parent / path)
    except PisteError as error:
        raise PisteError(f"{file}: repository {repository.name}: {error}") from error
