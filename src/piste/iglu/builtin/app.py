"""What trackers on every platform report: sessions, location, timings and errors."""

from piste.iglu.builtin._declare import (
    BOOLEAN,
    INT32,
    INTEGER,
    NUMBER,
    SNOWPLOW,
    TEXT,
    TIMESTAMP,
    UUID,
    Required,
    Schemas,
    choice,
    enum,
    extend,
    family,
    integer,
    nullable,
    number,
    record,
    single,
    text,
)

SCHEMAS: Schemas = {}

_USER_ID = TEXT | {"pattern": "^[0-9a-f]{8}-([0-9a-f]{4}-){3}[0-9a-f]{12}$|^[0-9a-f]{16}$"}
_STORES = "SQLITE COOKIE_1 COOKIE_3 LOCAL_STORAGE FLASH_LSO"
_SESSION_0 = record(
    userId=Required(_USER_ID),
    sessionId=Required(UUID),
    sessionIndex=Required(integer(0, INT32)),
    previousSessionId=Required(nullable(UUID)),
    storageMechanism=Required(enum(_STORES)),
)
_SESSION_1 = extend(
    _SESSION_0,
    userId=Required(_USER_ID, maxLength=36),
    storageMechanism=Required(choice(_STORES)),
    firstEventId=nullable(UUID),
)
_SESSION_2 = extend(
    _SESSION_1,
    previousSessionId=nullable(UUID),
    eventIndex=nullable(integer(0, INT32)),
    firstEventTimestamp=nullable(TIMESTAMP),
)

SCHEMAS |= family(
    SNOWPLOW,
    "client_session",
    "The visit an event belongs to, as the device counts it.",
    {"1-0-0": _SESSION_0, "1-0-1": _SESSION_1, "1-0-2": _SESSION_2},
)

_POSITION = record(latitude=Required(number(-90, 90)), longitude=Required(number(-180, 180)))
_READINGS = ("latitudeLongitudeAccuracy", "altitude", "altitudeAccuracy", "bearing", "speed")

SCHEMAS |= family(
    SNOWPLOW,
    "geolocation_context",
    "Where the device says it is.",
    {
        "1-0-0": extend(_POSITION, **dict.fromkeys(_READINGS, NUMBER)),
        "1-1-0": extend(
            _POSITION, **dict.fromkeys(_READINGS, nullable(NUMBER)), timestamp=nullable(INTEGER)
        ),
    },
)
SCHEMAS |= single(
    SNOWPLOW,
    "application",
    "Which release of a site or app sent the event.",
    record(version=Required(text(255))),
)
SCHEMAS |= single(
    SNOWPLOW,
    "desktop_context",
    "The computer a desktop app runs on.",
    record(
        osType=Required(TEXT),
        osVersion=Required(TEXT),
        osServicePack=TEXT,
        osIs64Bit=BOOLEAN,
        deviceManufacturer=TEXT,
        deviceModel=TEXT,
        deviceProcessorCount=NUMBER,
    ),
)
SCHEMAS |= single(
    SNOWPLOW,
    "timing",
    "A duration the app measured.",
    record(category=Required(TEXT), variable=Required(TEXT), timing=Required(NUMBER), label=TEXT),
)

_LANGUAGES = """
    JAVA SCALA KOTLIN GROOVY RUBY GOLANG JAVASCRIPT PHP PYTHON OBJECTIVEC SWIFT C CPLUSPLUS CSHARP
    ACTIONSCRIPT LUA RUST HASKELL CLOJURE ERLANG ELIXIR CRYSTAL PONY NIM
"""
_ERROR_0 = record(
    programmingLanguage=Required(enum(_LANGUAGES)),
    message=Required(text(2048)),
    threadName=nullable(text(1024)),
    threadId=nullable(integer(0, INT32)),
    stackTrace=nullable(text(8192)),
    lineNumber=nullable(integer(0, INT32)),
    className=nullable(text(1024)),
    exceptionName=nullable(text(1024)),
    isFatal=nullable(BOOLEAN),
)
_ERROR_1 = extend(_ERROR_0, lineColumn=nullable(integer(0, INT32)), fileName=nullable(text(1024)))
_ERROR_2 = extend(
    _ERROR_1, programmingLanguage=Required(choice(_LANGUAGES)), causeStackTrace=nullable(text(8192))
)

SCHEMAS |= family(
    SNOWPLOW,
    "application_error",
    "A crash or exception in the tracked app.",
    {"1-0-0": _ERROR_0, "1-0-1": _ERROR_1, "1-0-2": _ERROR_2},
)
SCHEMAS |= single(
    SNOWPLOW,
    "diagnostic_error",
    "A fault inside the tracker itself.",
    record(
        message=Required(text(2048, minLength=0)),
        className=nullable(text(1024, minLength=0)),
        stackTrace=nullable(text(8192, minLength=0)),
        exceptionName=nullable(text(1024, minLength=0)),
    ),
)
