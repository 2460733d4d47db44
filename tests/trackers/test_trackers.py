"""Snowplow's own trackers, unchanged, against `piste up --offline`."""

import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
import snowplow_tracker as sp
from playwright.sync_api import sync_playwright

from support.docs import blocks
from support.pipeline import Pipeline, wait_until
from support.schemas import publish, uri

HERE = Path(__file__).parent
RATING = (
    "unstruct_event_com_acme_rated_1.stars, contexts_com_acme_product_1[1].sku,"
    " contexts_com_acme_product_1[1].unit_price"
)
PAGE = """<!doctype html><meta charset="utf-8"><title>Café 😀</title>
<body style="height: 4000px"><a id="more" href="#details">More</a><button>Rate</button>
<script src="bundle.js"></script>"""

needs_node = pytest.mark.skipif(
    not (HERE / "node_modules").exists(), reason="needs Node.js and npm; then run `make trackers`"
)
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trackers")
    publish(folder, uri("rated"), {"stars": {"type": "integer"}})
    publish(folder, uri("product"), {"sku": {"type": "string"}, "unitPrice": {"type": "number"}})
    with Pipeline(folder / "data", "--schemas", folder) as pipeline:
        yield pipeline
        assert pipeline.stop() == 0
        assert pipeline.sql("SELECT message FROM failures") == []
        assert pipeline.sql("SELECT overflow FROM events WHERE overflow IS NOT NULL") == []


def select(pipeline, app, event, columns):
    """The given columns of the app's first such event, once it has landed."""
    rows = f"FROM events WHERE app_id = '{app}' AND event_name = '{event}'"
    wait_until(lambda: pipeline.sql(f"SELECT 1 {rows}"))
    return pipeline.sql(f"SELECT {columns} {rows} ORDER BY derived_tstamp")[0]


@pytest.mark.parametrize("method", ["get", "post"])
def test_the_python_tracker(pipeline, method):
    subject = sp.Subject().set_user_id("user-1").set_screen_resolution(1920, 1080)
    emitter = sp.Emitter(pipeline.collector, method=method)
    tracker = sp.Tracker("python", emitter, subject=subject, app_id=method)
    product = sp.SelfDescribingJson(uri("product"), {"sku": "L-1", "unitPrice": 19.9})
    tracker.track(
        sp.PageView("https://example.com/a#b#c", "Café 😀", "https://www.bing.com/?q=a+b")
    )
    tracker.track(
        sp.SelfDescribing(sp.SelfDescribingJson(uri("rated"), {"stars": 4}), context=[product])
    )
    tracker.track(sp.StructuredEvent("basket", "add", value=1.5))
    tracker.track(sp.ScreenView("0b9c1f3e-5a47-4d2b-9e61-7c8d2a4f6b10", "Home"))
    tracker.flush()

    view = "page_title, page_urlfragment, refr_source, refr_term, user_id, dvce_screenwidth"
    screen = "unstruct_event_com_snowplowanalytics_mobile_screen_view_1.name"
    assert select(pipeline, method, "page_view", view) == (
        "Café 😀",
        "b%23c",
        "Bing",
        "a b",
        "user-1",
        1920,
    )
    assert select(pipeline, method, "rated", RATING) == (4, "L-1", 19.9)
    assert select(pipeline, method, "event", "se_action, se_value") == ("add", 1.5)
    assert select(pipeline, method, "screen_view", screen) == ("Home",)


@needs_node
def test_the_node_tracker(pipeline):
    port = pipeline.collector.rpartition(":")[2]
    subprocess.run(["node", HERE / "server.js", port], check=True, timeout=60)

    view = "page_title, mkt_source, user_id, platform"
    assert select(pipeline, "node", "page_view", view) == ("Café 😀", "node", "user-2", "srv")
    assert select(pipeline, "node", "rated", RATING) == (4, "L-1", 19.9)


@contextmanager
def visit(script, collector, folder, host):
    """Open a page that runs `script`, on another origin than the collector's."""
    bundle = [HERE / "node_modules/.bin/esbuild", "--bundle", f"--outfile={folder}/bundle.js"]
    source = script.replace("http://127.0.0.1:8080", collector)
    subprocess.run(bundle, input=source, text=True, cwd=HERE, check=True)
    (folder / "index.html").write_text(PAGE)
    files = partial(SimpleHTTPRequestHandler, directory=folder)
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as site, sync_playwright() as playwright:
        Thread(target=site.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[loopback_only]
        )
        page = browser.new_page(viewport={"width": 800, "height": 600})
        page.goto(f"http://{host}:{site.server_port}/?utm_campaign=spring")
        yield page
        browser.close()
        site.shutdown()


@needs_node
@needs_chromium
def test_the_browser_tracker(pipeline, tmp_path):
    def pinged_after_scrolling():
        page.mouse.wheel(0, 100)
        return pipeline.sql("SELECT 1 FROM events WHERE event = 'page_ping' AND pp_yoffset_max > 0")

    # Another port of the same host, because Chromium would not keep a third party's cookie.
    with visit((HERE / "page.js").read_text(), pipeline.collector, tmp_path, "127.0.0.1") as page:
        select(pipeline, "browser", "page_view", "1")
        page.click("a")
        page.click("button")
        wait_until(pinged_after_scrolling)
        cookie = next(
            cookie["value"] for cookie in page.context.cookies() if cookie["name"] == "sp"
        )

    agent = "contexts_com_snowplowanalytics_snowplow_ua_parser_context_1[1].useragent_family"
    link = "unstruct_event_com_snowplowanalytics_snowplow_link_click_1"
    page_id = "contexts_com_snowplowanalytics_snowplow_web_page_1[1].id"
    view = f"page_title, page_urlhost, mkt_campaign, br_viewwidth, {agent}"
    assert select(pipeline, "browser", "page_view", view) == (
        "Café 😀",
        "127.0.0.1",
        "spring",
        800,
        "HeadlessChrome",
    )
    assert select(
        pipeline, "browser", "link_click", f"{link}.element_id, {link}.target_url[-8:]"
    ) == ("more", "#details")
    assert select(pipeline, "browser", "rated", RATING) == (4, "L-1", 19.9)
    assert pipeline.sql(
        f"SELECT count(DISTINCT {page_id}), count(DISTINCT domain_sessionid),"
        " list(DISTINCT network_userid) FROM events WHERE app_id = 'browser'"
    ) == [(1, 1, [cookie])]


@needs_node
@needs_chromium
def test_the_readmes_snippet_on_another_site(pipeline, tmp_path):
    (snippet,) = blocks("README.md", "js")

    with visit(snippet, pipeline.collector, tmp_path, "localhost"):
        assert select(pipeline, "shop", "page_view", "page_title") == ("Café 😀",)
