"""Records of what a user agreed to."""

from piste.iglu.builtin._declare import (
    BOOLEAN,
    INT64,
    SNOWPLOW,
    TIMESTAMP,
    URI,
    Required,
    Schemas,
    array,
    choice,
    enum,
    nullable,
    number,
    record,
    single,
    text,
)

SCHEMAS: Schemas = {}

_LEGAL_BASES = "consent contract legal_obligation vital_interests public_task legitimate_interests"
_DECISIONS = "deny_all allow_all allow_selected pending implicit_consent withdrawn expired"

SCHEMAS |= single(
    SNOWPLOW,
    "gdpr",
    "The legal ground for collecting an event.",
    record(
        basisForProcessing=Required(choice(_LEGAL_BASES)),
        documentId=nullable(text(255)),
        documentVersion=nullable(text(16)),
        documentDescription=nullable(text(4096)),
    ),
)
SCHEMAS |= single(
    SNOWPLOW,
    "consent_document",
    "The terms a user was asked to accept.",
    record(
        id=Required(text(36)), version=Required(text(36)), name=text(60), description=text(10_000)
    ),
)
SCHEMAS |= single(SNOWPLOW, "consent_granted", "A user opted in.", record(expiry=TIMESTAMP))
SCHEMAS |= single(SNOWPLOW, "consent_withdrawn", "A user opted out.", record(all=Required(BOOLEAN)))
SCHEMAS |= single(
    SNOWPLOW,
    "consent_preferences",
    "A user's answer to a consent banner.",
    record(
        eventType=Required(enum(_DECISIONS)),
        basisForProcessing=Required(enum(_LEGAL_BASES)),
        consentUrl=Required(URI),
        consentVersion=Required(text(16)),
        consentScopes=Required(array(text(1024), minItems=1)),
        domainsApplied=Required(array(text(1024), minItems=1)),
        gdprApplies=nullable(BOOLEAN),
    ),
)
SCHEMAS |= single(
    SNOWPLOW,
    "cmp_visible",
    "A consent banner appeared.",
    record(elapsedTime=Required(number(0, INT64))),
)
