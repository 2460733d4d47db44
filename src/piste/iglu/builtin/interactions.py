"""What a visitor does on a page: clicks, forms, searches and shares."""

from piste.iglu.builtin._declare import (
    INT32,
    SNOWPLOW,
    TEXT,
    UINT16,
    Required,
    Schemas,
    array,
    choice,
    enum,
    extend,
    family,
    integer,
    nullable,
    record,
    single,
    text,
)

SCHEMAS: Schemas = {}

_LINK = record(
    elementId=TEXT,
    elementClasses=array(TEXT),
    elementTarget=TEXT,
    targetUrl=Required(TEXT, minLength=1),
)

SCHEMAS |= family(
    SNOWPLOW,
    "link_click",
    "A visitor followed a link.",
    {"1-0-0": _LINK, "1-0-1": extend(_LINK, elementContent=TEXT)},
)
SCHEMAS |= single(
    SNOWPLOW,
    "button_click",
    "A visitor pressed a button.",
    record(
        label=Required(text(4096, minLength=1)),
        id=nullable(text(4096)),
        classes=nullable(array(text(4096))),
        name=nullable(text(4096)),
    ),
)

_INPUT_TYPES = """
    button checkbox color date datetime datetime-local email file hidden image month number
    password radio range reset search submit tel text time url week
"""
# Null is in the type but not in the enum, so a null fails validation.
_INPUT_TYPE = nullable(TEXT) | enum(_INPUT_TYPES)
_NAME = text(4096, minLength=0)
_VALUE = text(UINT16, minLength=0)
_CONTROL = record(
    nodeName=Required(choice("INPUT TEXTAREA SELECT")), value=Required(nullable(_VALUE))
)
_FORM_FIELD = extend(_CONTROL, formId=Required(_NAME), elementId=Required(_NAME))

SCHEMAS |= single(
    SNOWPLOW,
    "focus_form",
    "A visitor entered a form field.",
    extend(_FORM_FIELD, elementType=_INPUT_TYPE, elementClasses=nullable(array(_NAME))),
)
SCHEMAS |= single(
    SNOWPLOW,
    "change_form",
    "A visitor edited a form field.",
    extend(_FORM_FIELD, type=_INPUT_TYPE, elementClasses=array(_NAME)),
)
SCHEMAS |= single(
    SNOWPLOW,
    "submit_form",
    "A visitor sent a form, with what was in it.",
    record(
        formId=Required(_NAME),
        formClasses=array(_NAME),
        elements=array(extend(_CONTROL, name=Required(_VALUE), type=_INPUT_TYPE)),
    ),
)

_COUNT = integer(0, INT32)

SCHEMAS |= single(
    SNOWPLOW,
    "site_search",
    "A visitor used the site's own search.",
    record(
        terms=Required(array(TEXT, minItems=1)),
        filters={"type": "object", "additionalProperties": {"type": ["string", "boolean"]}},
        totalResults=_COUNT,
        pageResults=_COUNT,
    ),
)
SCHEMAS |= single(
    SNOWPLOW,
    "social_interaction",
    "A visitor liked or shared something.",
    record(action=Required(TEXT), network=Required(TEXT), target=TEXT),
)
SCHEMAS |= single(
    SNOWPLOW,
    "activity_metrics",
    "How much input came with a page ping.",
    record(
        mouseDistance=Required(_COUNT),
        scrollDistance=Required(_COUNT),
        keyPresses=Required(_COUNT),
        clicks=Required(_COUNT),
        touches=Required(_COUNT),
    ),
)
