"""S3, Google Cloud Storage and Azure, set up from each cloud's usual variables.

Arrow moves the files and deltalake keeps the tables' logs. Both get their settings here, so that
they always reach the same store.
"""

import os
from datetime import timedelta
from functools import cache
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pyarrow import fs

SCHEMES = ("s3", "gs", "abfs", "abfss")

_SECRETS = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
)
_ATTEMPTS = 5
# Stages wait out outages themselves. deltalake's own three minutes would only hang commands.
_RETRIES = {"max_retries": str(_ATTEMPTS), "retry_timeout": "30s"}
_GCS_RETRY_SECONDS = 30
_region_of = cache(lambda bucket: str(fs.resolve_s3_region(bucket)))


def has_options(url: SplitResult) -> bool:
    """Whether the URL itself holds settings or keys. Azure's names its container before the @."""
    return bool(url.query or url.password or (url.username and url.scheme in ("s3", "gs")))


def connect(url: SplitResult) -> tuple[fs.FileSystem, str]:
    """The store, and the URL's path within it."""
    if has_options(url) or (url.scheme.startswith("abfs") and not url.username):
        files, root = fs.FileSystem.from_uri(url.geturl())
        return files, root
    connector = {"s3": _s3, "gs": _gcs}.get(url.scheme, _azure)
    return connector(url), (url.username or url.netloc) + unquote(url.path)


def delta_options(url: SplitResult) -> dict[str, str]:
    """What deltalake does not find in the environment by itself."""
    options, endpoint = dict(_RETRIES), _endpoint(url)
    if url.scheme == "s3":
        options |= {"aws_region": _region(url), "aws_conditional_put": "etag"}
    if endpoint:
        options["allow_http"] = str(endpoint.scheme == "http").lower()
        if url.scheme == "gs":
            options |= {"google_base_url": endpoint.geturl(), "google_skip_signature": "true"}
        else:
            name = "aws_endpoint_url" if url.scheme == "s3" else "azure_storage_endpoint"
            options[name] = endpoint.geturl()
    return options


def gcs_children(url: SplitResult) -> list[fs.FileInfo]:
    """Arrow's own listing misses each subfolder that has no marker object."""
    from deltalake.exceptions import DeltaError
    from deltalake.fs import DeltaStorageHandler

    try:
        store = DeltaStorageHandler(url.geturl(), delta_options(url))
        return store.get_file_info_selector(fs.FileSelector("", allow_not_found=True))
    except DeltaError as error:
        raise OSError(str(error)) from error


def secrets() -> list[str]:
    values = [os.environ.get(name, "").lstrip("?") for name in _SECRETS]
    # A SAS token's parts come back in any order, and with or without their encoding.
    parts = [part for value in values for part in value.split("&") if len(part) > 5]
    return [form for part in parts for form in (part, unquote(part), quote(unquote(part), "="))]


def _s3(url: SplitResult) -> fs.FileSystem:
    endpoint = _endpoint(url)
    return fs.S3FileSystem(
        region=_region(url),
        endpoint_override=endpoint and endpoint.geturl(),
        retry_strategy=fs.AwsStandardS3RetryStrategy(_ATTEMPTS),
        connect_timeout=10,
        request_timeout=60,
        allow_delayed_open=True,  # A small file is then one request, not three.
    )


def _gcs(url: SplitResult) -> fs.FileSystem:
    limit = timedelta(seconds=_GCS_RETRY_SECONDS)
    if endpoint := _endpoint(url):
        return fs.GcsFileSystem(
            anonymous=True,
            scheme=endpoint.scheme,
            endpoint_override=endpoint.netloc,
            retry_time_limit=limit,
        )
    return fs.GcsFileSystem(retry_time_limit=limit)


def _azure(url: SplitResult) -> fs.FileSystem:
    options = {}
    if key := os.environ.get("AZURE_STORAGE_ACCOUNT_KEY"):
        options["account_key"] = key
    elif token := os.environ.get("AZURE_STORAGE_SAS_TOKEN"):
        options["sas_token"] = f"?{token.lstrip('?')}"
    if endpoint := _endpoint(url):
        for service in ("blob", "dfs"):
            options[f"{service}_storage_authority"] = endpoint.netloc
            options[f"{service}_storage_scheme"] = endpoint.scheme
    return fs.AzureFileSystem((url.hostname or "").partition(".")[0], **options)


def _endpoint(url: SplitResult) -> SplitResult | None:
    names = {"s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), "gs": ("STORAGE_EMULATOR_HOST",)}
    given = _first(*names.get(url.scheme, ("AZURE_STORAGE_ENDPOINT",)))
    scheme = "http" if url.scheme == "gs" else "https"  # Google's variable is for emulators only.
    return urlsplit(given if "://" in given else f"{scheme}://{given}") if given else None


def _region(url: SplitResult) -> str:
    given = _first("AWS_REGION", "AWS_DEFAULT_REGION")
    return (given or "us-east-1") if _endpoint(url) else _region_of(url.netloc)


def _first(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")
