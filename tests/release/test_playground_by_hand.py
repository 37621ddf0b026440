"""Manual and Auto mode in Chromium, on the demo lab. The tests share one playground and one tab."""

import re
import shlex
import shutil
import threading
from contextlib import chdir

import pytest
from playwright.sync_api import expect

from tests.browser.driving import Tab, chromium, playground
from tests.servers.canned import canned
from tests.servers.llm_standins import KEY, Says, StandIn, calls
from tests.servers.protected import Protected
from tests.support import ROOT, children
from tests.support.certificates import make_certificates, server_context
from tests.support.cli import wirelab
from tests.support.demo_servers import running

BY_URL = "Another, by URL…"


@pytest.fixture(scope="module")
def standin():
    with StandIn() as standin:
        yield standin


@pytest.fixture(scope="module")
def folder(tmp_path_factory, standin):
    folder = tmp_path_factory.mktemp("lab")
    shutil.copy(ROOT / "lab.yaml", folder)
    settings = {"API_KEY": KEY, "MODEL": "standin", "BASE_URL": standin.address("openai")}
    (folder / ".env").write_text("\n".join(f"OPENAI_{name}={value}" for name, value in settings.items()))
    return folder


@pytest.fixture(scope="module")
def only_tab(folder):
    variables = {"PYTHONPATH": str(ROOT), "XDG_CONFIG_HOME": str(folder / "config")}
    with chromium() as browser, playground(folder, "showcase", "helpdesk", "broken", **variables) as url:
        yield Tab(browser, url)


@pytest.fixture
def tab(only_tab):
    only_tab.pick("Manual")
    only_tab.select("Revision", "auto")
    yield only_tab
    expect(only_tab.page.get_by_test_id("stException")).to_have_count(0)


@pytest.mark.parametrize(("revision", "transport"), [("2025-11-25", "streamable-http"), ("2026-07-28", "stdio")])
def test_questions_logs_progress_and_tasks_and_then_a_scenario(tab, standin, folder, revision, transport):
    tab.select("Server", "showcase")
    tab.shows("Protocol showcase")
    tab.select("Revision", revision)
    tab.select("Transport", transport)
    tab.shows(f"{transport}  ·  {revision}")
    tab.unfold("Calls")
    tab.fill("Roots", "file:///projects")

    tab.choose_tool("test_input_required_result_multiple_inputs")
    tab.press("Call")
    tab.shows("Who are you?")
    tab.press("Accept")
    tab.shows("Not sent: ")
    tab.fill("name", "Zoë")
    tab.page.reload()
    expect(tab.page.get_by_role("textbox", name="name", exact=True)).to_have_value("Zoë")
    tab.press("Accept")
    tab.shows("Write a greeting.")
    standin.script = [Says("Olá")]
    tab.press("Ask the model")
    tab.shows("The server has not seen it yet")
    assert standin.requests[-1]["messages"] == [{"role": "user", "content": "Write a greeting."}]
    assert standin.requests[-1].get("max_tokens", standin.requests[-1].get("max_completion_tokens")) == 100
    tab.press("Send")
    expect(tab.result).to_contain_text(re.compile(r"Zoë.*The model said: Olá.*file:///projects", re.S))
    expect(tab.wire).to_contain_text('"model":"standin"')

    tab.choose_tool("elicit_url")
    tab.press("Call")
    expect(tab.page.get_by_role("link", name="Open the page")).to_have_attribute("href", "https://example.com/sign-in")
    tab.press("Decline")
    expect(tab.result).to_contain_text("The user chose decline")

    tab.choose_tool("test_tool_with_logging")
    tab.press("Call")
    expect(tab.result.get_by_role("log")).to_contain_text("info showcase: Finishing")

    tab.choose_tool("brew_tea")
    tab.select("milk", "ask")
    tab.press("Call")
    tab.shows("input_required")
    tab.page.locator(".st-key-asked").get_by_role("combobox", name="milk").click()
    tab.page.get_by_role("option", name="true").click()
    tab.press("Accept")
    expect(tab.result).to_contain_text("with milk")

    line = tab.save(revision)
    tab.shows("Wrote 4 steps")
    replay(line, folder)


def replay(line, folder):
    with chdir(folder):
        ran = wirelab(*shlex.split(line), "--backend", "process", "--env", f"PYTHONPATH={ROOT}")
    assert (ran.status, "PASSED" in ran.out) == (0, True), ran.out + ran.err


def test_a_slow_call_outlives_the_page_can_be_cancelled_and_is_saved_with_its_patience(tab, folder):
    ends_with = expect(tab.result).to_contain_text
    tab.select("Server", "showcase")
    tab.choose_tool("count_slowly")
    tab.unfold("Calls")
    tab.page.get_by_role("spinbutton", name="Time-out").fill("40")
    tab.press("Call")
    ends_with('"counted": 5')  # the tool's definition has the word "finished" too
    tab.fill("count", "2")
    tab.fill("interval", "100")
    tab.press("Call")
    expect(tab.result).to_contain_text("progress 1/2")
    tab.pick("As JSON")
    expect(tab.page.get_by_role("textbox", name="Arguments")).to_have_value(re.compile('"interval": 100'))
    expect(tab.result).to_contain_text("running")
    expect(tab.result).not_to_contain_text("finished")
    tab.press("Cancel")
    ends_with("The call was cancelled")
    expect(tab.wire).to_contain_text(re.compile("cancelled"))

    tab.page.get_by_role("spinbutton", name="Time-out").fill("1")
    tab.press("Call")
    ends_with("raise the Time-out")
    tab.page.get_by_role("spinbutton", name="Time-out").fill("30")

    line = tab.save("slow")
    tab.shows("progress: true")
    tab.shows("timeout: 400")
    replay(line, folder)


def test_calls_as_two_identities_are_saved_together_and_stdio_has_none(tab, folder):
    tab.select("Server", "helpdesk")
    tab.shows("as admin")
    tab.choose_tool("create_ticket")
    tab.fill("title", "Printer")
    tab.fill("priority", "1")
    tab.press("Call")
    expect(tab.result).to_contain_text('"Printer"')
    tab.select("Identity", "reader")
    tab.shows("as reader")
    tab.press("Call")
    expect(tab.result).to_contain_text("403")
    tab.choose_tool("find_tickets")
    tab.fill("query", "Printer")
    tab.press("Call")
    expect(tab.result).to_contain_text('"Printer"')
    line = tab.save("two")
    saved = (folder / "scenarios/helpdesk/two.mcp.yaml").read_text(encoding="utf-8")
    assert re.findall(r"(?:call|as): (\w+)", saved) == ["create_ticket", "admin", "find_tickets", "reader"]
    replay(line, folder)

    tab.select("Transport", "stdio")
    tab.shows("not as reader: stdio has no identities")
    expect(tab.sidebar).to_contain_text("Identities do not apply over stdio")


def test_a_models_turn_can_be_stopped_and_says_what_was_not_sent(tab, standin):
    tab.select("Server", "broken")
    tab.pick("Auto")
    tab.shows("The model has 9 tools")
    has_asked = threading.Event()
    standin.script = [lambda handler: has_asked.set() or handler.rfile.read()]  # silent until the client goes
    tab.ask("Anyone?", "Working…")
    assert has_asked.wait(90)
    tab.press("Stop")
    tab.shows("Stopped.")

    standin.script = [calls("remember", note="never")]
    tab.ask("Note it", "not marked read-only")
    tab.press("Reconnect")
    tab.shows("The call to remember was not sent")
    expect(tab.page.get_by_role("button", name="Run it")).to_have_count(0)


def test_a_dead_server_is_not_shown_as_connected(tab):
    tab.select("Server", "broken")
    tab.pick("Auto")
    tab.shows("The model has 9 tools")
    port = re.search(r"127\.0\.0\.1:(\d+)/mcp", tab.main.inner_text())[1]
    for child, line in children().items():
        if line.endswith(f"--port {port}"):
            with open(f"/proc/{child.pid}/fd/2", "a") as log:  # it prints nothing by itself
                log.write("famous last words\n")
            child.kill()
    tab.shows("Disconnected")
    tab.shows("famous last words")

    with running("-S", "-m", "services.broken", "--transport", "streamable-http") as server:
        tab.select("Server", BY_URL)
        tab.fill("URL", f"{server.origin}/mcp", enter=True)
        tab.shows("The model has 9 tools")
    tab.ask("Still there?", "Disconnected")


def test_certificates_have_fields(tab, tmp_path):
    make_certificates(tmp_path)
    server = Protected(tokens={"typed-token-456": "read"})
    with canned(server.answer, server_context(tmp_path, wants_certificate=True)) as (server.origin, _):
        tab.select("Server", BY_URL)
        tab.fill("URL", server.url, enter=True)
        tab.shows("as the CA file, under Certificates in the sidebar")
        tab.fill("Bearer token", "typed-token-456")
        tab.unfold("Certificates")
        tab.fill("CA file", str(tmp_path / "none.pem"))
        tab.shows("The CA file")
        for label, name in (("CA file", "ca.pem"), ("Client certificate", "client.pem"), ("Key file", "client.key")):
            tab.fill(label, str(tmp_path / name))
        tab.shows("with the typed token")
