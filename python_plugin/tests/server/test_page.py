import shutil
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from dbt_aggaware.server.app import create_app
from requirements import require

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TOKEN = "open sesame"

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def address(router, monkeypatch):
    monkeypatch.setattr("dbt_aggaware.server.app.LARGEST_REQUEST", 1000)
    server = uvicorn.Server(uvicorn.Config(create_app(router, token=TOKEN), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        server.should_exit = True
        thread.join()


@pytest.fixture
def page(browser, address):
    """Fails the test if a script raises, or if anything is asked of another address."""
    faults, requests = [], []
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
    assert not faults
    assert all(url.startswith(address) for url in requests)


def test_a_query_stands_beside_its_rewrite_or_why_not(page, router, hit, miss):
    page.get_by_label("Your SQL").fill(hit)
    expect(page.locator("#verdict")).to_have_text("Reads daily 30 rows instead of 240,000")
    assert (
        page.locator("#result pre").text_content() == router.rewrite(hit).sql.partition("*/\n")[2]
    )
    left, right = (page.locator(pane).bounding_box() for pane in ("#sql", "#result"))
    assert left["x"] + left["width"] <= right["x"]

    page.get_by_label("Your SQL").fill(miss)
    expect(page.locator("#verdict")).to_have_text("Left as it is")
    expect(page.locator(".near-misses li", has_text="daily")).to_contain_text("add MAX(cents)")

    page.get_by_label("Your SQL").fill(hit * 100)
    expect(page.get_by_role("alert")).to_contain_text("too large")
    expect(page.locator("#result")).to_be_empty()


def test_rollups_are_drawn_under_their_base(page):
    base = page.locator(".base", has_text="sales240,000 rows")
    daily = base.locator(".rollup", has_text="daily")
    expect(daily.locator(".key")).to_have_text(["sold (day)", "shop"])
    expect(daily).to_contain_text("30 rows")
    expect(base.locator(".rollup", has_text="broken")).to_contain_text("its last build failed")
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_traffic_is_shown_and_markup_in_it_stays_text(page, router, hit):
    markup = "select \"<img src=x>\" from sales where shop = '</pre><b>' group by 1"
    for sql in (hit, hit, hit, markup):
        router.rewrite(sql)
    page.reload()
    expect(page.locator("#hit-rate")).to_have_text("75%")
    expect(page.locator("#rows-saved")).to_have_text("720K")
    page.locator("#misses button").click()
    expect(page.get_by_label("Your SQL")).to_have_value(markup)
    expect(page.locator("#result")).to_contain_text("<img src=x>")
    page.get_by_label("Your SQL").fill(hit.replace("as cents", 'as "<b>bold</b>"'))
    expect(page.locator("#result pre")).to_contain_text("<b>bold</b>")
    expect(page.locator("main img, main b")).to_have_count(0)
