"""`/api/validation`: check a schema or an instance, and store nothing."""

from piste.iglu import checker, described
from piste.iglu.lint import lint
from piste.iglu.validator import Validator
from piste.registry.api.schemas import NOT_CONFORMING, readable, report
from piste.registry.replies import RefusedError, Reply, message
from piste.registry.routing import Call, Route


def validate_schema(call: Call) -> Reply:
    """Lint a schema. The status is 200 either way; a report means that there are findings."""
    if call.path["format"] != "jsonschema":
        raise RefusedError(400, f"Unknown schema format: '{call.path['format']}'")
    document = call.json()
    key = described.key_in(document)
    if (findings := lint(document)) or key is None:
        return message(200, NOT_CONFORMING, report=report(findings))
    return message(200, f"The schema provided is a valid self-describing {key.uri} schema")


def validate_instance(call: Call) -> Reply:
    """Check data against its schema. The status is 200 either way; a report means invalid."""
    instance = call.exact_json()
    try:
        key = checker.key_of(instance)
    except checker.ViolationError as violation:
        problem = f"JSON payload is not self-describing, {violation.message['error']}"
        raise RefusedError(400, problem) from violation
    if reports := Validator(readable(call, key).schema()).reports(instance["data"]):
        problem = "The data for a field instance is invalid against its schema"
        return message(200, problem, report=reports)
    return message(200, f"Instance is valid {key.uri}")


_OLD_PATH = "/schemas/validate/{vendor}/{name}/{format}/{version}"
ROUTES = [
    Route("POST", "/validation/validate/schema/{format}", validate_schema, body="Schema"),
    Route("POST", _OLD_PATH, validate_schema, body="Schema"),
    Route("POST", "/validation/validate/instance", validate_instance, (200, 404), body="Instance"),
]
