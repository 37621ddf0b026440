"""The Compose profiles `playground` and `load`, started as the manual says and used in Chromium."""

import json
import os
import re

import httpx2
from playwright.sync_api import expect

from tests.browser.driving import PATIENCE_MS, chromium
from tests.browser.testing_page import TestingTab
from tests.containers.conftest import compose_lab, engine  # noqa: F401 (fixtures)
from tests.containers.test_docs_of_compose import output_of
from tests.support import ROOT, wait_until
from tests.support.docs import example


def test_the_test_page_works_in_a_container_that_can_write_nothing(compose_lab):  # noqa: F811
    up, down = re.findall(r"`(docker compose .*?)`", (ROOT / "docs/playground.md").read_text(encoding="utf-8"))
    output_of(up.replace("--wait", "--wait sentiment-sse sentiment-http"))
    output_of(up.replace("--wait", "--wait --no-deps playground"))
    with chromium() as browser:
        tab = TestingTab(browser, f"http://127.0.0.1:{os.environ['PLAYGROUND_PORT']}")
        tab.play("sentiment/one-call")
        tab.reports("PASSED: 3 passed", "100% of its tools were called")
        tab.open("Gate")
        tab.add("Servers", "sentiment")
        tab.add("Stages", "check")
        tab.press("Run the gate")
        tab.shows("Download the report")
        tab.reports("check", "sentiment")
        tab.open("Fuzz")
        tab.pick("all")
        tab.shows("data that you can lose")
        tab.page.get_by_role("spinbutton", name="Seconds").fill("1")
        tab.page.keyboard.press("Tab")
        tab.settle()
        tab.press("Fuzz")
        tab.reports("The seed was", "sentiment_analysis")

        tab.pick("Explore")
        tab.shows("sentiment_analysis")
        tab.fill("text", "fine")
        tab.press("Call")
        tab.unfold("Save as a scenario")
        tab.press("Save")
        tab.shows("cannot be written")
        tab.shows("call: sentiment_analysis")  # to be copied instead
    output_of(down)


def test_locust_s_web_ui_has_a_row_for_each_step_and_forgets_a_cleared_host(compose_lab):  # noqa: F811
    up, _, down = example("load-profile").splitlines()
    output_of(up)
    step = {"call": "sentiment_analysis", "with": {"text": "fine"}}
    scenario = {"scenario": "One tool, twice", "server": "sentiment", "steps": [step, step]}
    output_of("docker compose exec -T load-master tee /tmp/twice.mcp.yaml", json.dumps(scenario))
    with chromium() as browser, browser.new_page(viewport={"width": 1600, "height": 900}) as page:
        page.set_default_timeout(PATIENCE_MS)
        wait_until(lambda: len(httpx2.get(f"{address()}/stats/requests", trust_env=False).json()["workers"]) == 2)
        page.goto(address())

        def start(host):
            page.get_by_role("textbox", name="Host").fill(host)
            page.get_by_text("Custom parameters").click()
            page.get_by_role("textbox", name="Scenario").fill("/tmp/twice.mcp.yaml")
            page.get_by_role("button", name="Start", exact=True).click()

        start("http://sentiment-http:8000/nowhere")
        page.get_by_role("tab", name="Failures").click()
        expect(page.get_by_role("table")).to_contain_text("404")
        page.get_by_role("button", name="Stop").click()
        page.get_by_role("button", name="New").click()
        start("")
        page.get_by_role("tab", name="Statistics").click()

        steps = page.get_by_role("row").filter(has=page.get_by_role("cell", name="call", exact=True))
        expect(steps.filter(has_text=re.compile(r"sentiment_analysis \(step \d+\)")).nth(1)).to_be_visible()
        total = page.get_by_role("row", name="Aggregated").get_by_role("cell")
        expect(total.nth(2)).to_have_text(re.compile(r"^\d{3,}$"))
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_role("button", name="New")).to_be_visible()
        expect(total.nth(3)).to_have_text("0")
        figures = page.get_by_role("cell").all_inner_texts()
        assert [one for one in figures if re.search(r"\.\d{3}", one)] == []
    output_of(down)


def address():
    return f"http://127.0.0.1:{os.environ['LOCUST_PORT']}"
