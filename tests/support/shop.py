import json

from piste.demo.schemas import schemas


def write_registry(root):
    """The demo shop's schemas, as a static registry."""
    for key, schema in schemas().items():
        file = root / "schemas" / key.path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(schema, indent=2))
    return root
