import json

from piste.iglu.settings import SchemaSettings, build_resolver
from piste.model.schema_key import SchemaKey


def uri(name, version="1-0-0", vendor="com.acme"):
    return f"iglu:{vendor}/{name}/jsonschema/{version}"


def publish(folder, schema_uri, properties=None, **keywords):
    """Write a schema into a static registry."""
    key = SchemaKey.parse(schema_uri)
    body = {"type": "object", "properties": properties} if properties is not None else {}
    described = {
        "vendor": key.vendor,
        "name": key.name,
        "format": key.format,
        "version": key.version,
    }
    file = folder / "schemas" / key.path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"self": described, **body, **keywords}))
    return file


def offline_resolver(*folders):
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    return build_resolver(SchemaSettings(cache=None, folders=folders, offline=True))


def entity(schema_uri, data):
    return {"schema": schema_uri, "data": data}


def envelope(name, data, version="1-0-0"):
    return json.dumps(entity(uri(name, version, "com.snowplowanalytics.snowplow"), data))


def contexts(*entities):
    return envelope("contexts", list(entities))


def unstruct(schema_uri, data):
    return envelope("unstruct_event", entity(schema_uri, data))
