"""The shop's own schemas."""

import json
from contextlib import closing
from pathlib import Path

from piste.iglu import described
from piste.iglu.validator import Schema
from piste.model.schema_key import SchemaKey
from piste.registry import publishing
from piste.registry.database import Database
from piste.registry.publishing import Upload
from piste.registry.settings import DatabaseSettings

CUSTOMER = SchemaKey("com.example.shop", "customer", "jsonschema", 1, 0, 0)
BASKET_ADD = CUSTOMER._replace(name="basket_add")
BASKET_ADD_WITH_FINISH = BASKET_ADD.at(0, 1)
UNPUBLISHED = CUSTOMER._replace(name="wishlist_add")

_PROPERTIES: dict[SchemaKey, Schema] = {
    CUSTOMER: {
        "tier": {"type": "string", "enum": ["guest", "member", "trade"]},
        "pastOrders": {"type": "integer", "minimum": 0, "maximum": 100_000},
        "newsletter": {"type": "boolean"},
    },
    BASKET_ADD: {
        "sku": {"type": "string", "maxLength": 32},
        "name": {"type": "string", "maxLength": 255},
        "price": {"type": "number", "multipleOf": 0.01, "minimum": 0, "maximum": 100_000},
        "quantity": {"type": "integer", "minimum": 1, "maximum": 1000},
    },
}
_PROPERTIES[BASKET_ADD_WITH_FINISH] = _PROPERTIES[BASKET_ADD] | {
    "finish": {"type": "string", "enum": ["brushed", "polished", "painted"]}
}


def schemas() -> dict[SchemaKey, Schema]:
    return {key: _schema(key) for key in _PROPERTIES}


def publish(data: Path) -> None:
    """Into the data folder's own registry, where the console can add versions."""
    with closing(Database(DatabaseSettings(), data)) as database:
        for key, schema in schemas().items():
            upload = Upload(key, schema, json.dumps(described.body_of(schema)), False, False)
            publishing.publish(database, upload, patches_allowed=False)


def _schema(key: SchemaKey) -> Schema:
    return {
        "$schema": described.META,
        "self": described.self_of(key),
        "type": "object",
        "properties": _PROPERTIES[key],
        "required": [name for name in _PROPERTIES[key] if name != "finish"],
        "additionalProperties": False,
    }
