"""The Gate, Check, Fuzz and Load reports tabs, in Chromium. The tests share one playground and one tab."""

import os
import re
import shlex
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driving import chromium, playground
from tests.browser.testing_page import TestingTab
from tests.servers import hostile
from tests.support import ROOT, disposable
from tests.support.labs import broken, puppet, write_lab, write_scenario
from tests.support.load_records import load_report

MARKUP_SERVER = shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/markup_server.py")])
HUGE = "scenario: Past the limit of a frame\nsteps:\n  - {call: noisy, with: {size: 34000000}}\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("my lab")):
        faulty = broken("stdio", stdio="output-mistyped")
        unset = {"stdio": {"command": disposable.COMMAND, "env": {"TOOLS": '{"fetch": "always refuses"}'}}}
        markup = {"stdio": {"command": MARKUP_SERVER}}
        write_lab(mine=broken("stdio"), faulty=faulty, markup=markup, unset=unset, puppet=puppet())
        Path("scenarios").mkdir()
        Path("scenarios/huge.mcp.yaml").write_text(HUGE)
        write_scenario("- request: tools/list")
        return Path.cwd()


@pytest.fixture(scope="module")
def only_tab(folder):
    with playground(folder, "--protocol", "2025-11-25") as url, chromium() as browser:
        yield TestingTab(browser, url), url


@pytest.fixture
def tab(only_tab):
    tab, url = only_tab
    yield tab
    assert [request for request in tab.requests if not request.startswith((f"{url}/", "data:", "blob:"))] == []
    expect(tab.page.get_by_test_id("stException")).to_have_count(0)


def test_a_check_shows_what_it_skipped_and_whose_it_is(tab):
    tab.open("Check")
    tab.press("Check")
    tab.reports("PASSED", "on mine", "Skipped")
    tab.shows("Check of mine at 2025-11-25")
    expect(tab.main).not_to_contain_text("not about the server")

    tab.select("Server", "markup")
    tab.shows("This is not about the server in the sidebar, markup")
    tab.press("Check")
    tab.reports("on markup", "WARN", "planted")
    expect(tab.report.locator("img, script, #planted")).to_have_count(0)


def test_fuzz_needs_a_choice_of_tools_and_its_scenario_can_be_kept_and_played(tab, folder):
    start = tab.main.get_by_role("button", name="Fuzz", exact=True)
    tab.select("Server", "faulty")
    tab.open("Fuzz")
    expect(start).to_be_disabled()
    tab.pick("by name")
    tab.add("Tool names", "add")
    tab.shows("data that you can lose")
    tab.page.get_by_role("spinbutton", name="Seed").fill("7")
    tab.page.keyboard.press("Tab")
    tab.settle()
    start.click()
    tab.reports(
        "FAILED",
        "saved: add-output-schema.mcp.yaml",
        "output-schema",
        "on faulty, over stdio at 2025-11-25, started",
        "The seed was 7",
        "Skipped 8 of 9 tools",
    )
    expect(tab.report.locator("#tools ~ .scroll").first.locator("th[scope=row]")).to_have_text(["add"])

    assert not (folder / "scenarios/found").exists()
    (taken := folder / "scenarios/found/add-output-schema.mcp.yaml").parent.mkdir()
    taken.write_text("edited")
    tab.press("Keep")
    tab.shows("Kept already, as scenarios/found/add-output-schema-2.mcp.yaml")
    assert taken.read_text() == "edited"
    taken.unlink()
    tab.select("Server", "mine")
    expect(start).to_be_disabled()

    tab.play("found/add-output-schema-2")
    tab.reports("FAILED", "on faulty")
    tab.pick("The server in the sidebar")
    tab.settle()
    tab.press("Run")
    tab.reports("PASSED", "on mine")


def test_the_gate_and_each_command_show_incomplete_as_they_do_a_failure(tab):
    def is_incomplete(title):
        verdict = tab.page.locator(".st-key-verdict")
        expect(verdict).to_contain_text(re.compile(f"{title}.*INCOMPLETE", re.S))
        tab.reports("INCOMPLETE")

    tab.open("Gate")
    tab.add("Servers", "mine")
    tab.add("Stages", "check")
    tab.press("Run the gate")
    is_incomplete("Gate of mine")
    tab.reports("no tool was called")

    tab.select("Server", "unset")
    for name, title in (("Check", "Check of unset"), ("Fuzz", "Fuzzing of unset")):
        tab.open(name)
        tab.pick("all")
        tab.settle()
        tab.main.get_by_role("button", name=name, exact=True).click()
        is_incomplete(title)

    tab.select("Server", "puppet")
    tab.play("huge")  # it names no server
    is_incomplete("Scenarios on puppet")


def test_fuzz_shows_its_progress_and_what_it_had_seen_when_it_was_stopped(tab):
    tab.select("Server", "faulty")
    tab.open("Fuzz")
    tab.pick("all")
    tab.page.get_by_role("spinbutton", name="Seconds").fill("600")
    tab.page.keyboard.press("Tab")
    tab.settle()
    tab.main.get_by_role("button", name="Fuzz", exact=True).click()
    expect(tab.main).to_contain_text(re.compile(r"calls, \d+ of \d+ reached, [1-9]\d* suspect"))
    tab.press("Stop")
    tab.shows("Stopped before the end. This is what it had seen by then.")
    tab.reports("output-schema", "2 failures")  # the interruption is one


def test_load_reports_keep_their_selection_and_their_charts_at_any_width(tab, folder):
    (folder / "before.json").write_text(load_report(target=hostile.MARKUP), encoding="utf-8")
    os.utime(folder / "before.json", (1, 1))
    tab.open("Load reports")
    tab.reports("1,234")
    plan = tab.report.locator("#plan + .scroll tbody td")
    expect(plan).to_have_text([hostile.MARKUP, "17", "searched", "3.0"])
    expect(tab.report.locator("img, script")).to_have_count(0)

    (folder / "after.json").write_text(load_report(calls=4321), encoding="utf-8")
    tab.press("Look for new reports")
    tab.settle()
    tab.page.reload()
    tab.reports("1,234")
    expect(tab.report.locator("main")).not_to_contain_text("4,321")
    tab.add("Reports in this folder", "after.json")
    tab.reports("2 reports, side by side", "1,234", "4,321", "Regression", "Capacity", "Disruption", "Memory growth")

    for width in (900, 420, 1280):
        tab.page.set_viewport_size({"width": width, "height": 800})
        for chart in tab.report.locator("figure.chart svg").all():
            expect(chart).to_be_visible()
            assert 200 < chart.bounding_box()["width"] <= width

    upload = {"name": "other.json", "mimeType": "application/json", "buffer": b"{}"}
    tab.page.locator("input[type=file]").set_input_files(upload)
    tab.shows("other.json is not a report of `wirelab load --json`")
    tab.reports("2 reports")
