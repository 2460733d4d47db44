"""Tells other systems that a schema has been published."""

import logging
from collections.abc import Iterable

import urllib3

from piste.model.schema_key import SchemaKey
from piste.registry.settings import Webhook

log = logging.getLogger(__name__)

_TIMEOUT = urllib3.Timeout(total=3)


def announce(hooks: Iterable[Webhook], key: SchemaKey, updated: bool) -> None:
    """Try each hook once. The schema is already stored, so a failure is only logged."""
    for number, hook in enumerate(hooks, 1):
        if hook.vendor_prefixes and not key.vendor.startswith(tuple(hook.vendor_prefixes)):
            continue
        try:
            with urllib3.PoolManager(timeout=_TIMEOUT, retries=False) as http:
                response = http.request(
                    "POST" if hook.use_post else "GET",
                    hook.uri,
                    json={"schemaKey": key.uri, "updated": updated},
                    preload_content=False,
                )
                response.close()
            problem = f"status {response.status}" if response.status >= 300 else None
        except urllib3.exceptions.HTTPError as error:
            problem = type(error).__name__
        if problem:
            # By number, because a hook's address often holds its secret.
            log.warning("Webhook %d was not told of %s: %s.", number, key.uri, problem)
