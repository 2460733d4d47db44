"""How config files point at a value of an event: a field, or a path into its JSON."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from piste.config import OneOf, Settings
from piste.errors import suggestion
from piste.model import jsontext
from piste.model.bad_row import Json
from piste.model.event import FIELDS, Event
from piste.model.schema_key import SchemaKey

Place = tuple[int | str, ...]
"""The keys and indexes that lead to a value."""

_CRITERION = r"^iglu:[\w.-]+/[\w-]+/[\w-]+/(\d+|\*)-(\d+|\*)-(\d+|\*)$"


def _schema_uri(uri: str) -> str:
    if not SchemaKey.parse(uri):
        raise ValueError("must be like iglu:vendor/name/jsonschema/1-0-0")
    return uri


def _field_name(name: str) -> str:
    if name not in FIELDS:
        raise ValueError(f"{name} is not a field. {suggestion(name, FIELDS).removesuffix('.')}")
    return name


SchemaUri = Annotated[str, AfterValidator(_schema_uri)]


class JsonPath(Settings):
    json_path: str = Field(description="A JSONPath, such as `$.user.id`.")

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        if self._names:
            return self
        from jsonpath import JSONPathError

        try:
            self.matches({})
        except JSONPathError as error:
            raise ValueError(f"{self.json_path} is not a JSONPath ({error.args[0]})") from None
        return self

    @cached_property
    def _compiled(self) -> Any:
        import jsonpath

        # Snowplow's docs write `$.['a', 'b']`.
        return jsonpath.compile(re.sub(r"(?<!\.)\.\[", "[", self.json_path))

    @cached_property
    def _names(self) -> tuple[str, ...]:
        """The steps of a path that is only names, as most are. Walking those is much quicker."""
        plain = re.fullmatch(r"\$(\.[A-Za-z_]\w*)+", self.json_path)
        return tuple(self.json_path.split(".")[1:]) if plain else ()

    def matches(self, data: Any) -> list[tuple[Place, Any]]:
        if self._names:
            for name in self._names:
                if type(data) is not dict or name not in data:
                    return []
                data = data[name]
            return [(self._names, data)]
        # The library takes a bare string for a document that is still to be parsed.
        document = jsontext.encode(data).decode() if type(data) is str else data
        return [(match.parts, match.obj) for match in self._compiled.finditer(document)]

    def value_in(self, data: Any) -> Any:
        """The one match, or else a list of them all."""
        values = [value for _, value in self.matches(data)]
        return values[0] if len(values) == 1 else values


class InField(Settings):
    field: Annotated[str, AfterValidator(_field_name)] = Field(description="An atomic field.")


class InJson(JsonPath):
    field: Literal["unstruct_event", "contexts", "derived_contexts"]
    schema_criterion: str = Field(pattern=_CRITERION, description="A schema, like `…/1-*-*`.")

    @cached_property
    def _schemas(self) -> re.Pattern[str]:
        return re.compile(re.escape(self.schema_criterion).replace(r"\*", r"\d+"))

    def may_be_in(self, text: str) -> bool:
        """A quick test of the field's text, which saves parsing most of them."""
        return bool(self._schemas.search(text))

    def entities_in(self, envelope: Json) -> Iterator[Json]:
        for entity in [envelope["data"]] if self.field == "unstruct_event" else envelope["data"]:
            if self._schemas.fullmatch(entity["schema"]):
                yield entity


class Selector(OneOf):
    pojo: InField | None = None
    in_json: InJson | None = Field(default=None, alias="json")

    def read(self, event: Event) -> Any:
        """A field's text, or the value in the first entity that fits. `[]` if there is none."""
        if self.pojo:
            return getattr(event, self.pojo.field) or []
        assert self.in_json
        if self.in_json.may_be_in(text := getattr(event, self.in_json.field)):
            for entity in self.in_json.entities_in(jsontext.decode(text.encode(), deep=True)):
                return self.in_json.value_in(entity["data"])
        return []


class Cache(Settings):
    size: int = Field(ge=0, description="How many answers are kept.")
    ttl: int = Field(ge=0, description="For how many seconds.")
