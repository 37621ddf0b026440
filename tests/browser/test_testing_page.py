"""The core of the playground's Test page in Chromium. tests/release has the rest."""

import json

from playwright.sync_api import expect

from tests.browser.driving import chromium, playground
from tests.browser.testing_page import TestingTab
from tests.support import children, wait_until
from tests.support.labs import broken, puppet, write_lab, write_scenario


def commands():
    return [child for child, line in children().items() if "runpy.run_module" in line]


def test_a_scenario_runs_on_its_own_server_and_a_run_outlives_a_reload(empty_folder):
    write_lab(first=puppet(), mine=broken("stdio"))
    write_scenario("- call: add\n  with: {a: 1, b: 2}\n  expect: {$.json.sum: 4}", name="wrong")
    write_scenario("- sleep: 600\n- request: tools/list", name="endless")
    with playground(empty_folder, "--protocol", "2025-11-25") as url, chromium() as browser:
        tab = TestingTab(browser, url)
        tab.play("wrong")
        tab.reports("FAILED: 1 failed", "wanted  4", "on mine")
        expect(tab.report.locator(".by-tool tr", has_text="add").locator(".seen")).to_have_text(
            ["✓ add", "✓ a", "✓ b", "✓ a success"]
        )
        expect(tab.report.locator(".by-tool th .unseen", has_text="remember")).to_be_visible()
        tab.report.get_by_role("link", name="See it on the wire").click()
        expect(tab.report.locator("h4", has_text="Step 1")).to_be_in_viewport()
        with tab.page.expect_download() as download:
            tab.press("JSON")
        assert json.loads(download.value.path().read_text())["exit_status"] == 1

        tab.play("endless")
        expect(tab.main).to_contain_text("Running for")
        expect(tab.page.locator("iframe[title=Report]")).to_have_count(0)
        [process] = commands()
        tab.page.reload()
        expect(tab.main).to_contain_text("Running for")
        tab.press("Stop")
        tab.shows("Stopped before the end, so there is no verdict.")
        wait_until(lambda: not process.is_running())
