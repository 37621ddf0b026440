"""The console, JSON, JUnit and HTML reports of real runs."""

import contextlib
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.servers import hostile
from tests.support import free_port
from tests.support.cli import wirelab
from tests.support.labs import broken, puppet, write_lab, write_scenario
from tests.support.shop import shop
from wirelab._util import limits

pytestmark = pytest.mark.usefixtures("empty_folder")

FILES = ("--json=r.json", "--junit=r.xml", "--html=r.html")
ADD = "- call: add\n  with: {a: 2, b: 3}\n  expect:\n    $.json.sum: 5"


def junit():
    """What each test holds, by its name. The totals must agree with that."""
    root = ElementTree.parse("r.xml").getroot()
    for suite in (root, *root):
        counted = [len(suite.findall(f".//{tag}")) for tag in ("testcase", "failure", "error", "skipped")]
        assert counted == [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    return {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.attributes, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


def page():
    return Page(Path("r.html").read_text(encoding="utf-8"))


def test_junit_has_a_test_for_each_case_and_comparison():
    write_lab(mine=broken("stdio", "sse", sse="output-mistyped"))
    write_scenario(ADD, name="add")
    write_scenario("- list: tools", "needs: [stdio]", name="list")
    assert wirelab("run", "scenarios", *FILES).status == 1
    assert junit() == {
        "add[stdio,2025-11-25]": [],
        "add[stdio,2026-07-28]": [],
        "add[sse,2025-11-25]": ["failure"],
        "list[stdio,2025-11-25]": [],
        "list[stdio,2026-07-28]": [],
        "list[sse,2025-11-25]": ["skipped"],
        "list[comparison]": [],
    }
    failure = ElementTree.parse("r.xml").find(".//failure")
    assert failure.get("type") == "output-schema"
    assert "scenarios/add.mcp.yaml:7" in failure.text and "rerun: wirelab run" in failure.text


def test_a_difference_fails_the_comparison_alone():
    write_lab(a=puppet(ANSWER="1"), b=puppet(ANSWER="2"))
    flags = ("--target=a", "--target=b", "--protocol=2025-11-25", "--no-rerun")
    assert wirelab("run", write_scenario("- call: setting"), *flags, *FILES).status == 1
    assert junit() == {"flow[a,stdio,2025-11-25]": [], "flow[b,stdio,2025-11-25]": [], "flow[comparison]": ["failure"]}
    assert all(part in page().text for part in ("scenarios/flow.mcp.yaml:4", "rerun: wirelab run"))


@pytest.mark.parametrize(("flags", "status", "held"), [((), 0, "system-out"), (("--strict",), 1, "failure")])
def test_a_warning_fails_a_test_only_when_it_fails_the_run(flags, status, held):
    write_lab(mine=broken("stdio", stdio="output-without-text"))
    assert wirelab("run", write_scenario(ADD), "--protocol=2025-11-25", *flags, *FILES).status == status
    assert junit() == {"flow[stdio,2025-11-25]": [held]}


def test_junit_fails_when_nothing_was_executed():
    write_lab(mine=puppet())
    assert wirelab("run", write_scenario(ADD, "needs: [http]"), *FILES).status == 1
    assert junit()["run[anything executed]"] == ["failure"]


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize("cause", ["nothing listens", "fault dies-at-launch"])
def test_every_report_is_written_when_the_server_cannot_be_reached(command, cause):
    closed = {"sse": {"url": f"http://127.0.0.1:{free_port()}/sse"}}
    write_lab(mine=closed if cause == "nothing listens" else broken("stdio", stdio="dies-at-launch"))
    assert wirelab(command, write_scenario(ADD) if command == "run" else "mine", *FILES).status == 3
    report = json.loads(Path("r.json").read_bytes())
    assert (report["format"], report["exit_status"], report["findings"][0]["rule"]) == (1, 3, "unreachable")
    assert list(junit().values()) == [["error"]]
    assert cause in ElementTree.parse("r.xml").find(".//error").text
    assert cause in page().text


def test_a_report_that_cannot_be_written_stops_the_run_before_it_begins():
    Path("folder").mkdir()
    ran = wirelab("run", "no-such-scenario", "--html", "folder")
    assert (ran.status, ran.err) == (2, "error: folder cannot be written: it is a folder\n")


def test_a_full_disk_costs_neither_the_verdict_nor_the_other_reports():
    write_lab(mine=broken("stdio"))
    ran = wirelab("run", write_scenario(ADD), "--protocol=2025-11-25", "--html=/dev/full", "--markdown=r.md")
    assert (ran.status, ran.err) == (2, "error: /dev/full cannot be written: No space left on device\n")
    assert "PASSED: 1 passed" in ran.out and "PASSED: 1 passed" in Path("r.md").read_text()


def test_a_full_standard_output_is_named_as_the_cause():
    write_lab(mine=broken("stdio"))
    command = [sys.executable, "-m", "wirelab", "run", write_scenario(ADD), "--protocol=2025-11-25", "--markdown=r.md"]
    with open("/dev/full", "w") as full:
        ran = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, ran.stderr) == (2, "error: standard output cannot be written: No space left on device\n")
    assert "PASSED: 1 passed" in Path("r.md").read_text()


def test_the_summary_of_a_github_step_is_added_to(monkeypatch):
    write_lab(mine=broken("stdio"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(Path("summary").absolute()))
    for name in ("summary", "other.md"):
        Path(name).write_text("Built.")
        wirelab("run", write_scenario(ADD), "--protocol=2025-11-25", "--markdown", name)
    assert Path("summary").read_text().startswith("Built.\n## wirelab run: PASSED")
    assert Path("other.md").read_text().startswith("## wirelab run: PASSED")


def test_markdown_has_the_grid_and_the_failure():
    write_lab(mine=broken("stdio", "sse", sse="output-mistyped"))
    lines = wirelab("run", write_scenario(ADD), "--markdown=-").out.splitlines()
    assert lines[0].startswith("## wirelab run: FAILED: 2 passed, 1 failed")
    assert lines[2:5] == [
        "|  | stdio 2025-11-25 | stdio 2026-07-28 | sse 2025-11-25 | compared |",
        "|---|---|---|---|---|",
        "| flow | passed | passed | **failed** | - |",
    ]
    assert "**FAIL** `flow[sse,2025-11-25] step 1: call add`" in lines


def test_the_page_opens_with_why_nothing_ran():
    write_lab(mine=puppet())
    wirelab("run", write_scenario(ADD, "needs: [http]"), *FILES)
    reason = json.loads(Path("r.json").read_bytes())["cases"][0]["reason"]
    assert reason in Page(Path("r.html").read_text().partition("<details")[0]).text


def test_a_failed_assertion_links_to_its_step():
    write_lab(mine=broken("stdio"))
    wirelab("run", write_scenario("- list: tools\n" + ADD.replace("5", "6")), "--protocol=2025-11-25", *FILES)
    assert page().values("href")[0] == "#case-1-step-2" and "case-1-step-2" in page().values("id")


def test_an_ignored_rule_s_step_is_not_shown_as_passed():
    write_lab(mine=broken("stdio", stdio="ping-not-empty"))
    assert wirelab("check", "mine", "--protocol=2025-11-25", "--probes=safe", "--ignore=ping", *FILES).status == 0
    text = " ".join(page().text.split())
    assert "Left out by --ignore: ping (1 finding)" in text and "a ping ignored" in text


def test_a_difference_has_its_line_its_command_and_a_link_to_each_step():
    write_lab(mine=shop(), other=shop(BUG="total"))
    wirelab(
        "run", write_scenario("- call: invoice"), "--target=mine", "--target=other", "--protocol=2025-11-25", *FILES
    )
    assert "scenarios/flow.mcp.yaml:4" in page().text and "rerun: wirelab run" in page().text
    assert page().values("href")[:2] == ["#case-1-step-1", "#case-2-step-1"]


def test_a_check_s_timeline_tells_each_step_once_and_in_order():
    write_lab(mine=broken("stdio"))
    wirelab("check", "mine", "--protocol=2025-11-25", *FILES)
    steps = [int(number) for number in re.findall(r"Step (\d+):", page().text)]
    assert len(steps) > 20 and steps == sorted(set(steps))


def test_a_long_case_keeps_its_beginning_and_its_end(monkeypatch):
    monkeypatch.setattr(limits, "PAGE_CASE_CHARACTERS", 12_000)
    write_lab(mine=puppet())
    rows = json.dumps([{"n": f"row-{number}-"} for number in range(60)])
    steps = f"- call: show\n  each: {rows}\n  with:\n    id: ${{n}}"
    assert wirelab("run", write_scenario(steps), "--protocol=2025-11-25", *FILES).status == 0
    text = page().text
    assert "initialize" in text and "row-59-" in text and "frames left out here" in text
    assert "row-30-" not in text and "row-30-" in Path("r.json").read_text()


@pytest.fixture(scope="module", params=["run", "check"])
def of_hostile(request, tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("hostile")):
        return hostile.reports_of(request.param)


def test_no_report_holds_a_secret(of_hostile):
    for name, text in of_hostile.items():
        assert "[redacted]" in text and "s3cret" not in text, name


def test_control_characters_are_spelt_out(of_hostile):
    for name, text in of_hostile.items():
        assert re.search(r"\\x1b\[2J|\\u001b\[2J", text), name
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text), name


def test_a_server_cannot_begin_a_line_of_the_terminal(of_hostile):
    shown = of_hostile["console"] + of_hostile["trace"]
    assert hostile.FORGED in shown and f"\n{hostile.FORGED}" not in shown


def test_markup_stays_text(of_hostile):
    root = ElementTree.fromstring(of_hostile["junit"])
    assert "<img id=planted" in "".join(root.itertext()) and root.find(".//img") is None
    html = Page(of_hostile["html"])
    assert hostile.MARKUP in html.text and "planted" not in html.values("id")


def test_a_server_s_text_is_only_ever_code_in_markdown(of_hostile):
    html = MarkdownIt("js-default", {"html": True}).render(of_hostile["markdown"])
    assert "<img id=planted" in Page(html).text
    assert "planted" not in re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)


def test_every_link_leads_to_one_place_on_the_page(of_hostile):
    html = Page(of_hostile["html"])
    ids = html.values("id")
    assert html.values("href") and len(ids) == len(set(ids))
    local = {link for link in html.values("href") if not link.startswith("https://modelcontextprotocol.io/")}
    assert local <= {f"#{name}" for name in ids}
