import json
from hashlib import md5

import pytest

from piste.enrich.configure import DEFAULTS, load_enrichments
from piste.enrich.enrichment import Enrichment, Entity
from piste.enrich.pipeline import Enricher
from piste.errors import PisteError
from support.enrichments import configure, derived
from support.events import get, outcomes, post, record
from support.schemas import offline_resolver, uri

IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_1_2 like Mac OS X) AppleWebKit/605.1.15"
    " (KHTML, like Gecko) Version/17.1 Mobile/15E148 Safari/604.1"
)


def enrich_with(folder, request):
    (event,), _ = outcomes(
        Enricher(offline_resolver(), load_enrichments(folder, DEFAULTS)), request
    )
    return event


@pytest.mark.parametrize(
    ("referrer", "expected"),
    [
        (
            "https://www.google.co.uk/search?hl=en&q=caf%C3%A9+lamp",
            ("search", "Google", "café lamp"),
        ),
        ("https://mail.google.com/mail/u/0/", ("email", "Gmail", "")),
        ("android-app://com.google.android.gm/", ("email", "Gmail", "")),
        ("https://l.facebook.com/l.php?q=x", ("social", "Facebook", "")),
        ("https://chatgpt.com/", ("chatbot", "ChatGPT", "")),
        ("https://shop.example.com/other", ("internal", "", "")),
        ("https://notgoogle.com/", ("unknown", "", "")),
        ("ftp://google.com/", ("", "", "")),
    ],
)
def test_referrers(enrich, referrer, expected):
    (event,), _ = enrich(get(url="https://shop.example.com/", refr=referrer))

    assert (event["refr_medium"], event["refr_source"], event["refr_term"]) == expected


def test_campaigns(enrich):
    (event,), _ = enrich(get(url="https://a.com/?utm_source=a%09b&utm_term=café&msclkid=7"))

    fields = ("mkt_source", "mkt_term", "mkt_medium", "mkt_clickid", "mkt_network")
    assert [event[name] for name in fields] == ["a    b", "café", "", "7", "Microsoft"]


def test_user_agents(enrich):
    events, _ = enrich(get(ua=IPHONE), get(ua=IPHONE), get())

    (parsed,) = json.loads(events[0]["derived_contexts"])["data"]
    assert [parsed["data"][key] for key in ("useragentVersion", "osVersion", "deviceFamily")] == [
        "Mobile Safari 17.1",
        "iOS 17.1.2",
        "iPhone",
    ]
    assert [event["derived_contexts"] for event in events[1:]] == [
        events[0]["derived_contexts"],
        "",
    ]


def test_the_fingerprint_hashes_sorted_parameters_except_those_of_a_retry(enrich):
    (one, two), _ = enrich(get(**{"stm": "1", "a%s": "é"}), get())

    assert one["event_fingerprint"] == md5("a%s\x1fé\x1fe\x1fpv\x1f".encode()).hexdigest()
    assert two["event_fingerprint"] == md5(b"e\x1fpv\x1f").hexdigest()


def test_a_users_file_replaces_or_disables_a_default(tmp_path):
    configure(tmp_path, "event_fingerprint_config", enabled=False)
    configure(tmp_path, "weather_enrichment_config", enabled=False)
    partner = {"paid": {"Partner": {"domains": ["google.com/ads"]}}}
    configure(tmp_path, "referer_parser", file="ours.JSON", referrers=partner)
    event = enrich_with(
        tmp_path, get(refr="https://www.google.com/ads/1", url="http://a/?utm_source=s")
    )

    assert [event[name] for name in ("event_fingerprint", "refr_source", "mkt_source")] == [
        "",
        "Partner",
        "s",
    ]


@pytest.mark.parametrize(
    ("name", "parameters", "complaint"),
    [
        ("weather_enrichment_config", {}, "has no enrichment called weather_enrichment_config"),
        ("event_fingerprint_config", {"hashAlgorithm": "CRC"}, "hashAlgorithm"),
        ("referer_parser", {"uri": "s3://bucket"}, "both uri and database"),
        ("http_header_extractor_config", {"headersPattern": "("}, "headersPattern"),
        ("javascript_script_config", {"script": "function process() {}"}, "base64"),
        ("referer_parser", {"internalDomain": []}, "Did you mean internalDomains"),
    ],
)
def test_what_is_not_supported_stops_start_up_by_name(tmp_path, name, parameters, complaint):
    configure(tmp_path, name, **parameters)

    with pytest.raises(PisteError, match=rf"{name}\.json.*{complaint}"):
        load_enrichments(tmp_path)


def test_an_enrichment_that_piste_lacks_is_not_taken_for_a_typo(tmp_path):
    configure(tmp_path, "yauaa_enrichment_config")

    with pytest.raises(PisteError, match=r"Use one of: anon_ip, .*ua_parser_config"):
        load_enrichments(tmp_path)


def test_a_wrong_key_beside_the_parameters_is_not_passed_over(tmp_path):
    configure(tmp_path, "event_fingerprint_config", beside={"parameter": {"hashAlgorithm": "SHA1"}})

    with pytest.raises(PisteError, match=r"data\.parameter is not a .* Did you mean parameters"):
        load_enrichments(tmp_path)


def test_a_faulty_enrichment_fails_only_its_event():
    class Faulty(Enrichment):
        name = "faulty"

        def __call__(self, event, hit):
            if event.app_id == "invalid":
                yield Entity(uri("web_page", vendor="com.snowplowanalytics.snowplow"), {})
            int(event.page_title)

    events = [{"page": "x"}, {"page": "1", "aid": "invalid"}, {"page": "1"}]
    good, bad = outcomes(Enricher(offline_resolver(), [Faulty(None)]), post(*events))

    raised, invalid = (row["data"]["failure"]["messages"][0]["message"] for row in bad)
    assert raised["error"].startswith("faulty: ValueError")
    assert invalid["error"]["dataReports"][0]["keyword"] == "required"
    assert len(good) == 1


def test_cookies_and_headers_come_latest_enrichment_first(setup):
    setup.add("cookie_extractor_config", cookies=["a", "b", "c"])
    setup.add("http_header_extractor_config", headersPattern="X-.|Piste.*")
    headers = ['cookie: a="1 2"; A=0; b=x=y,z;c', "X-A:  b:c ", "X-AB: no", "Piste-Request-Id: 1"]
    (event,), _ = setup.launch()(record(querystring="e=pv", headers=headers))

    assert [(it["name"], it["value"]) for it in derived(event)] == [
        ("X-A", "b:c"),
        ("a", "1 2"),
        ("b", "x=y,z"),
        ("c", None),
    ]


def test_cross_navigation(setup):
    setup.add("cross_navigation_config")
    links = ["abc.1697175843762..w6k_.YXBw.web.", "abc", "abc.soon", "a.1.3.4.5.6.7.8"]
    events, _ = setup.launch()(*(get(url=f"http://a/?_sp={link}") for link in links))

    entity = {
        "domain_user_id": "abc",
        "timestamp": "2023-10-13T05:44:03.762Z",
        "session_id": None,
        "user_id": "é?",
        "source_id": "app",
        "source_platform": "web",
        "reason": None,
    }
    assert [*map(derived, events)] == [[entity], [], [], []]


def test_the_full_referer_database_replaces_the_built_in_table(setup, shared):
    setup.add("referer_parser", uri=str(shared / "data/referers"), database="referers.yml")
    referrers = ["http://www.ask.com/web?q=a+b", "http://orange.fr/webmail/x", "http://t.co/a"]
    events, _ = setup.launch()(*(get(refr=referrer) for referrer in referrers))

    assert [(it["refr_medium"], it["refr_source"], it["refr_term"]) for it in events] == [
        ("search", "Ask", "a b"),
        ("email", "Orange Webmail", ""),
        ("social", "Twitter", ""),
    ]


def test_a_users_own_user_agent_rules(setup, tmp_path):
    (tmp_path / "rules.yaml").write_text(
        "\ufeffuser_agent_parsers:\r\n  - regex: '(Kiosk)/(\\d+)'\r\n"
        "os_parsers:\n  - {regex: '(Till)', os_v1_replacement: 10}\n"
        "device_parsers:\n  - {regex: '(kiosk)', regex_flag: i, device_replacement: A $1}\n"
    )
    setup.add("ua_parser_config", uri=tmp_path.as_uri(), database="rules.yaml")
    events, _ = setup.launch()(get(ua="Kiosk/7 Till"), get(ua=IPHONE))

    keys = ("useragentVersion", "osVersion", "deviceFamily")
    assert [[derived(event)[0][key] for key in keys] for event in events] == [
        ["Kiosk 7", "Till 10", "A Kiosk"],
        ["Other", "Other", "Other"],
    ]


def test_a_json_file_may_take_a_value_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKED_OCTETS", "2")
    schema = uri("anon_ip", "1-0-1", "com.snowplowanalytics.snowplow")
    file = {"schema": schema, "data": {"enabled": True, "parameters": {"anonOctets": "?"}}}
    (tmp_path / "anon_ip.json").write_text(json.dumps(file).replace('"?"', "${MASKED_OCTETS}"))

    assert enrich_with(tmp_path, get())["user_ipaddress"] == "192.0.x.x"
