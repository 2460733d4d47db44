"""What the iOS, Android, React Native and Flutter trackers report."""

from piste.iglu.builtin._declare import (
    BOOLEAN,
    INT32,
    INT64,
    SNOWPLOW,
    TEXT,
    TIMESTAMP,
    UINT16,
    URI,
    UUID,
    Required,
    Schemas,
    array,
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

_MOBILE = "com.snowplowanalytics.mobile"
_COUNT = integer(0, INT32)

_NETWORK = choice("mobile wifi offline")
_BYTES = nullable(integer(0, INT64))
_DEVICE_IDS = ("openIdfa", "appleIdfa", "appleIdfv", "androidIdfa")
_DEVICE_0 = record(
    osType=Required(TEXT),
    osVersion=Required(TEXT),
    deviceManufacturer=Required(TEXT),
    deviceModel=Required(TEXT),
    carrier=nullable(TEXT),
    **dict.fromkeys(_DEVICE_IDS, TEXT),
)
_DEVICE_1 = extend(_DEVICE_0, networkType=_NETWORK, networkTechnology=TEXT)
_DEVICE_2 = extend(
    _DEVICE_1,
    networkType=nullable(_NETWORK),
    networkTechnology=nullable(TEXT),
    **dict.fromkeys(_DEVICE_IDS, nullable(TEXT)),
    physicalMemory=_BYTES,
    systemAvailableMemory=_BYTES,
    appAvailableMemory=_BYTES,
    batteryLevel=nullable(integer(0, 100)),
    batteryState=nullable(text(255) | enum("unplugged charging full")),
    lowPowerMode=nullable(BOOLEAN),
    availableStorage=_BYTES,
    totalStorage=_BYTES,
)
_DEVICE_3 = extend(
    _DEVICE_2,
    isPortrait=nullable(BOOLEAN),
    resolution=nullable(text(20)),
    scale=nullable(number(0, 1000)),
    language=nullable(text(8)),
    appSetId=nullable(UUID),
    appSetIdScope=nullable(choice("app developer")),
)

SCHEMAS |= family(
    SNOWPLOW,
    "mobile_context",
    "The phone or tablet an app runs on.",
    {"1-0-0": _DEVICE_0, "1-0-1": _DEVICE_1, "1-0-2": _DEVICE_2, "1-0-3": _DEVICE_3},
)
SCHEMAS |= single(
    _MOBILE,
    "application",
    "Which build of an app sent the event.",
    record(version=Required(text(255)), build=Required(text(255))),
)
SCHEMAS |= single(_MOBILE, "application_install", "An app ran for the first time.", record())
SCHEMAS |= single(
    "com.android.installreferrer.api",
    "referrer_details",
    "What led to an install, according to Google Play.",
    record(
        installReferrer=nullable(text(4096)),
        referrerClickTimestamp=nullable(TIMESTAMP),
        installBeginTimestamp=nullable(TIMESTAMP),
        googlePlayInstantParam=Required(BOOLEAN),
    ),
)
SCHEMAS |= single(
    _MOBILE,
    "application_lifecycle",
    "Whether the app was on screen at the time.",
    record(isVisible=Required(BOOLEAN), index=_COUNT),
)
SCHEMAS |= single(
    SNOWPLOW, "application_foreground", "An app came into view.", record(foregroundIndex=_COUNT)
)
SCHEMAS |= single(
    SNOWPLOW, "application_background", "An app left view.", record(backgroundIndex=_COUNT)
)

_SCREEN = record(name=Required(TEXT), type=TEXT, id=Required(UUID, maxLength=36))
_SCREEN |= {"minProperties": 2}
_LIST_POSITION = integer(0, UINT16)
_OFFSET = nullable(integer(-INT32, INT32))
_LENGTH = nullable(_COUNT)

SCHEMAS |= single(
    _MOBILE,
    "screen",
    "The screen that was showing at the time.",
    extend(_SCREEN, viewController=TEXT, topViewController=TEXT, activity=TEXT, fragment=TEXT),
)
SCHEMAS |= single(
    _MOBILE,
    "screen_view",
    "A user moved to a screen.",
    extend(_SCREEN, previousName=TEXT, previousId=UUID, previousType=TEXT, transitionType=TEXT),
)
SCHEMAS |= single(
    SNOWPLOW,
    "screen_view",
    "A user moved to a screen, in the older and looser form.",
    record(name=TEXT, id=TEXT) | {"minProperties": 1},
)
SCHEMAS |= single(_MOBILE, "screen_end", "A user is leaving a screen.", record())
SCHEMAS |= single(
    _MOBILE,
    "screen_summary",
    "How long a user stayed on a screen and how far they scrolled.",
    record(
        foreground_sec=Required(number(0, INT32)),
        background_sec=nullable(number(0, INT32)),
        last_item_index=nullable(_LIST_POSITION),
        items_count=nullable(_LIST_POSITION),
        min_x_offset=_OFFSET,
        max_x_offset=_OFFSET,
        min_y_offset=_OFFSET,
        max_y_offset=_OFFSET,
        content_width=_LENGTH,
        content_height=_LENGTH,
    ),
)
SCHEMAS |= single(
    _MOBILE,
    "list_item_view",
    "A row of a list came into view.",
    record(index=Required(_LIST_POSITION), items_count=nullable(_LIST_POSITION)),
)
SCHEMAS |= single(
    _MOBILE,
    "scroll_changed",
    "A user scrolled to a new position.",
    record(
        x_offset=_OFFSET,
        y_offset=_OFFSET,
        view_width=_LENGTH,
        view_height=_LENGTH,
        content_width=_LENGTH,
        content_height=_LENGTH,
    ),
)

_DEEP_LINK = record(url=Required(URI, maxLength=4096), referrer=text(4096, format="uri"))

SCHEMAS |= single(_MOBILE, "deep_link", "The link that led to this screen.", _DEEP_LINK)
SCHEMAS |= single(_MOBILE, "deep_link_received", "A link opened the app.", _DEEP_LINK)

_LABEL = nullable(text(1024))
_ARGUMENTS = nullable(array(_LABEL, minItems=1))
_ATTACHMENT = record(
    identifier=Required(text(1024)), url=Required(URI, maxLength=1024), type=Required(text(1024))
)

SCHEMAS |= single(
    _MOBILE,
    "message_notification",
    "A push or local notification arrived.",
    record(
        title=Required(text(1024)),
        body=Required(text(4096)),
        trigger=Required(choice("push location calendar timeInterval other")),
        notificationTimestamp=nullable(TIMESTAMP),
        sound=_LABEL,
        action=_LABEL,
        bodyLocKey=_LABEL,
        bodyLocArgs=_ARGUMENTS,
        titleLocKey=_LABEL,
        titleLocArgs=_ARGUMENTS,
        group=_LABEL,
        category=_LABEL,
        notificationCount=nullable(integer(0, 10_000)),
        subtitle=_LABEL,
        contentAvailable=nullable(BOOLEAN),
        threadIdentifier=_LABEL,
        icon=_LABEL,
        tag=_LABEL,
        attachments=nullable(array(_ATTACHMENT)),
    ),
)
