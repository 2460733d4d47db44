"""The Iglu schemas that trackers and enrichments use unasked, so a default setup works offline.

Each has exactly the constraints of the Iglu Central schema with the same URI, oddities included:
an event must get the same verdict and the same columns whichever copy is used. A model is here
with all its versions, because the loader merges them from the first one upward.

Schemas share nested objects. Copy one deeply before changing it.
"""

import pkgutil
from importlib import import_module
from typing import Any

SCHEMAS: dict[str, dict[str, Any]] = {
    uri: schema
    for module in pkgutil.iter_modules(__path__)
    if not module.name.startswith("_")
    for uri, schema in import_module(f"{__name__}.{module.name}").SCHEMAS.items()
}
