"""What the web trackers report about the page, the browser and loading speed."""

from piste.iglu.builtin._declare import (
    BOOLEAN,
    INT32,
    INT64,
    SNOWPLOW,
    TEXT,
    UUID,
    Required,
    Schemas,
    array,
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

_PAGE_ID = "^[a-fA-F0-9]{8}-[a-fA-F0-9]{4}-[a-fA-F0-9]{4}-[a-fA-F0-9]{4}-[a-fA-F0-9]{12}$"

SCHEMAS |= single(
    SNOWPLOW,
    "web_page",
    "Ties together the events of one page view.",
    record(id=Required(TEXT, pattern=_PAGE_ID)),
)

_BROWSER = record(
    viewport=Required(text(20)),
    documentSize=Required(text(20)),
    resolution=Required(text(20)),
    colorDepth=Required(integer(0, 1000)),
    devicePixelRatio=nullable(number(0, 1000)),
    cookiesEnabled=Required(BOOLEAN),
    online=Required(BOOLEAN),
    browserLanguage=nullable(text(20)),
    documentLanguage=nullable(text(20)),
    webdriver=nullable(BOOLEAN),
    deviceMemory=nullable(integer(0, 1000)),
    hardwareConcurrency=nullable(integer(0, 1000)),
    tabId=nullable(UUID),
)

SCHEMAS |= family(
    SNOWPLOW,
    "browser_context",
    "The browser's display, language and hardware.",
    {"1-0-0": _BROWSER, "2-0-0": extend(_BROWSER, deviceMemory=nullable(number(0, 1000)))},
)
SCHEMAS |= single(
    "org.ietf",
    "http_client_hints",
    "The browser's structured alternative to a user agent string.",
    record(
        isMobile=Required(BOOLEAN),
        brands=Required(array(record(brand=Required(text(4096)), version=Required(text(128))))),
        architecture=nullable(text(4096)),
        model=nullable(text(4096)),
        platform=nullable(text(4096)),
        platformVersion=nullable(text(4096)),
        uaFullVersion=nullable(text(4096)),
    ),
)
SCHEMAS |= single(
    "com.google.analytics",
    "cookies",
    "Cookies left by Google Analytics before version 4.",
    record(__utma=TEXT, __utmb=TEXT, __utmc=TEXT, __utmv=TEXT, __utmz=TEXT, _ga=TEXT),
)

_GA4_VALUE = nullable(text(100))

SCHEMAS |= single(
    "com.google.ga4",
    "cookies",
    "Cookies left by Google Analytics 4.",
    record(
        cookie_prefix=_GA4_VALUE,
        _ga=_GA4_VALUE,
        session_cookies=nullable(
            array(record(measurement_id=_GA4_VALUE, session_cookie=_GA4_VALUE))
        ),
    ),
)

_NETWORK_MARKS = """
    redirectStart redirectEnd fetchStart domainLookupStart domainLookupEnd connectStart
    secureConnectionStart connectEnd requestStart responseStart responseEnd
"""
_DOCUMENT_MARKS = """
    unloadEventStart unloadEventEnd domInteractive domContentLoadedEventStart
    domContentLoadedEventEnd domComplete loadEventStart loadEventEnd
"""
_LEGACY_MARKS = """
    navigationStart domLoading msFirstPaint chromeFirstPaint requestEnd proxyStart proxyEnd
"""
_ALL_MARKS = _NETWORK_MARKS + _DOCUMENT_MARKS + _LEGACY_MARKS

SCHEMAS |= single(
    "org.w3",
    "PerformanceTiming",
    "Milestones of a page load, in milliseconds since the epoch.",
    record(**dict.fromkeys(_ALL_MARKS.split(), integer(0, INT64))),
)

_MEASURE = nullable(number(0, INT32))
_OFFSET = nullable(number(-INT32, INT32))
_BYTES = nullable(integer(0, INT32))
_NAVIGATION = record(
    **dict.fromkeys(_NETWORK_MARKS.split(), _OFFSET),
    **dict.fromkeys(_DOCUMENT_MARKS.split(), _MEASURE),
    decodedBodySize=_BYTES,
    encodedBodySize=_BYTES,
    transferSize=_BYTES,
    entryType=nullable(text(128)),
    redirectCount=nullable(integer(0, 64)),
    type=nullable(text(32)),
    workerStart=_OFFSET,
    nextHopProtocol=nullable(text(16)),
    duration=_MEASURE,
    activationStart=_MEASURE,
    deliveryType=nullable(text(128)),
    # Inlining the reference could change the type of the column derived from it.
    serverTiming=nullable(array({"$ref": "#/definitions/serverTiming"})),
)
_SERVER_TIMING = record(
    duration=_MEASURE, name=Required(text(4096)), description=nullable(text(4096))
)

SCHEMAS |= single(
    "org.w3",
    "PerformanceNavigationTiming",
    "Sizes and milestones of a page load, timed from its start.",
    _NAVIGATION | {"definitions": {"serverTiming": _SERVER_TIMING}},
)
SCHEMAS |= single(
    SNOWPLOW,
    "web_vitals",
    "How fast and steady a page felt.",
    record(
        **dict.fromkeys(("cls", "fid", "lcp", "fcp", "inp", "ttfb"), _MEASURE),
        navigationType=nullable(text(128)),
    ),
)
