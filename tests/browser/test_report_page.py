"""The HTML report in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driving import chromium
from tests.servers import hostile
from tests.support.cli import wirelab
from tests.support.labs import broken, write_lab, write_scenario

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_finding_leads_to_the_frame_that_proves_it(browser, command):
    write_lab(mine=broken("sse", sse="output-mistyped"))
    own = {"run": [write_scenario("- call: add\n  with: {a: 1, b: 1}")], "check": ["mine", "--tools=add"]}
    assert wirelab(command, *own[command], "--html=report.html").status == 1
    with browser.new_page() as page:
        page.goto(Path("report.html").absolute().as_uri())
        expect(page.locator("h1")).to_contain_text("FAILED: 1 failed")
        expect(page.locator(".grid td.failed")).to_have_count(1)
        frame = page.locator(".frame", has_text="breaks output-schema").first
        expect(frame).to_be_hidden()

        page.get_by_role("link", name="See it on the wire").first.click()
        expect(frame).to_be_in_viewport()
        expect(frame).to_contain_text("to tools/call add, after")
        frame.locator("summary").click()
        expect(frame.locator("pre")).to_be_visible()
        expect(frame.locator("pre")).to_contain_text('"sum": "2"')


def test_a_hostile_server_s_page_runs_nothing_fetches_nothing_and_fits_a_phone(browser):
    # Without the page's own policy, so that escaping alone is judged.
    html = hostile.reports_of("run")["html"].replace("Content-Security-Policy", "nothing")
    Path("report.html").write_text(html, encoding="utf-8")
    address, requests = Path("report.html").absolute().as_uri(), []
    with browser.new_page() as page:
        page.set_viewport_size({"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        expect(page.locator("main")).to_contain_text(hostile.MARKUP)
        assert page.locator("img, script").count() == 0
        assert page.title().startswith("wirelab run: FAILED")
        assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert requests == [address]
