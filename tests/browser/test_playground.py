"""The playground in Chromium. The tests share one process and one tab, as loading the app costs more than using it."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from tests.browser.driving import Tab, chromium
from tests.servers.llm_standins import KEY, Fails, Says, StandIn, calls, without_providers
from tests.servers.markup_server import MARKUP
from tests.support import ROOT
from tests.support.demo_servers import running
from tests.support.docs import commands
from tests.support.labs import broken, puppet, write_lab
from wirelab.llm.tools import offer

BY_URL = "Another, by URL…"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def standin():
    with StandIn() as standin:
        yield standin


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    markup = {"stdio": {"command": shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/markup_server.py")])}}
    with chdir(tmp_path_factory.mktemp("my lab")):
        write_lab(mine=broken("stdio"), markup=markup, puppet=puppet())
        return Path.cwd()


@pytest.fixture(scope="module")
def url(browser, folder, standin):
    """Started as the manual says, but on a free port."""
    [(line, shown)] = commands("playground-start")
    env = without_providers(os.environ) | {"WIRELAB_BACKEND": "process"}
    command = [sys.executable, "-m", *shlex.split(line), "--port", "0"]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            said = process.stdout.readline()
            assert re.sub(r":\d+", ":8501", said) == shown
            yield re.search(r"http\S+", said)[0]
        finally:
            process.terminate()
        assert process.wait(60) == 0


@pytest.fixture(scope="module")
def only_tab(browser, url):
    return Tab(browser, url)


@pytest.fixture
def tab(only_tab, url):
    yield (tab := only_tab)
    assert [request for request in tab.requests if not request.startswith((f"{url}/", "data:", "blob:"))] == []
    expect(tab.page.get_by_test_id("stException")).to_have_count(0)
    tab.pick("Manual")
    tab.select("Server", "mine")
    tab.shows("Tools (9)")
    tab.pick("Tools (9)")


@pytest.fixture
def keys(folder, standin):
    """Two providers, in a .env that is written while the playground runs."""
    lines = [
        f"{name.upper()}_{key}={value}"
        for name in ("openai", "anthropic")
        for key, value in {"API_KEY": KEY, "MODEL": f"of-{name}", "BASE_URL": standin.address(name)}.items()
    ]
    (folder / ".env").write_text("\n".join(lines))
    yield
    (folder / ".env").unlink()


def test_manual_mode_needs_no_key_and_shows_each_result_beside_its_frames(tab):
    tab.shows("9 tools, 2 resources, 1 prompt")
    tab.choose_tool("add")
    tab.shows("Adds two numbers.")
    tab.fill("a", "forty")
    tab.press("Call")
    tab.shows("Not sent: ")
    tab.fill("a", "40")
    tab.fill("b", "2")
    tab.press("Call")
    expect(tab.result).to_contain_text('"sum": 42')
    expect(tab.wire).to_contain_text('"arguments":{"a":40,"b":2}')

    tab.pick("Resources (2)")
    tab.shows("broken://greeting")
    tab.select("Resource", "broken://pixel")
    expect(tab.result).to_contain_text('"uri": "broken://pixel"')  # its type is among the opening's frames too
    tab.settle()
    tab.press("Read")
    expect(tab.result.get_by_role("img")).to_have_js_property("naturalWidth", 1)
    for kind, shown, button in (("Templates (1)", "uriTemplate", "Read"), ("Prompts (1)", "Greets somebody", "Get")):
        tab.pick(kind)
        tab.shows(shown)
        tab.fill("name", "Zoë")
        tab.press(button)
        expect(tab.result).to_contain_text(re.compile("Zoë|Zo%C3%AB"))

    tab.pick("Chat")
    tab.shows("no LLM provider is configured")


def test_a_double_click_makes_one_call_and_what_was_typed_is_kept(tab):
    tab.choose_tool("remember")
    tab.fill("note", "only once")
    button = tab.page.get_by_role("button", name="Call", exact=True)
    button.click()
    expect(tab.result).to_contain_text("remembered")
    tab.settle()
    button.dispatch_event("click", {"detail": 2})  # the second half, after a call so quick that it has ended
    tab.pick("As JSON")
    tab.pick("Test")
    tab.shows("Load reports")
    tab.pick("Explore")
    tab.shows("As JSON")
    tab.page.reload()
    expect(tab.page.get_by_role("textbox", name="Arguments")).to_have_value(re.compile("only once"))
    tab.pick("As JSON")
    expect(tab.page.get_by_role("textbox", name="note", exact=True)).to_have_value("only once")
    tab.choose_tool("recall")
    tab.press("Call")
    expect(tab.result).to_contain_text("only once")
    assert tab.result.inner_text().count("only once") == 1


def test_the_three_modes_of_a_model_and_a_switch_of_provider(keys, tab, standin):
    tab.pick("Chat")
    standin.script = [Says("Hello there.")]
    tab.ask("Hi", "Hello there.")
    assert "tools" not in standin.requests[-1]

    tab.pick("Auto")
    tab.shows("The model has 9 tools")
    notes = Says(calls=[("remember", {"note": "refused"}), ("remember", {"note": "allowed"}), ("recall", {})])
    standin.script = [notes, Says("Noted.")]
    tab.ask("Note these", "not marked read-only")
    tab.press("Decline")
    tab.shows("allowed")
    tab.press("Run it")
    tab.shows("Noted.")
    recalled = standin.requests[-1]["messages"][-1]["content"]
    assert ("allowed" in recalled, "refused" in recalled) == (True, False)
    expect(tab.main.get_by_text("On the wire")).to_have_count(2)

    tab.pick("Tools")
    tab.select("Provider", "anthropic")
    expect(tab.page.get_by_role("textbox", name="Model")).to_have_value("of-anthropic")
    tab.fill("Model", "another", enter=True)
    standin.script = [calls("add", a=20, b=22), Says("Forty-two."), Fails(403, f"{KEY} may not")]
    tab.ask("Sum?", "anthropic:another")
    expect(tab.main).to_contain_text('"sum": 42')
    forced = standin.requests[-2]
    assert (forced["model"], forced["tool_choice"], "Noted." in str(forced)) == ("another", {"type": "any"}, True)
    tab.ask("Again?", "HTTP 403: [redacted] may not")


def test_a_servers_and_a_models_text_stays_text(keys, tab, standin):
    def is_plain():
        expect(tab.page.locator('#planted, [src*=planted], [href*=planted], strong:text-is("c")')).to_have_count(0)
        return not any("planted" in request for request in tab.requests)

    tab.select("Server", "markup")
    tab.shows(MARKUP)
    tab.press("Call")
    expect(tab.result).to_contain_text("do not fit the schema")
    expect(tab.result).to_contain_text(MARKUP)
    assert is_plain()

    [alias] = offer([{"name": MARKUP}])
    standin.script = [Says(calls=[(alias, {"choice": MARKUP}), (MARKUP, {})]), Says(f"Said {MARKUP}")]
    tab.pick("Auto")
    tab.pick("The model has 1 tool")
    tab.ask(f"Asked {MARKUP}", f"Said {MARKUP}")
    assert is_plain()


def test_a_url_can_be_typed_but_not_a_command(tab, folder):
    tab.select("Server", BY_URL)
    tab.fill("Bearer token", "typed-token-123")
    tab.fill("URL", shlex.join([sys.executable, "-c", "open('started', 'w')"]), enter=True)
    tab.shows("A command cannot be started from here")
    assert not (folder / "started").exists()

    with running("-S", "-m", "services.broken", "--transport", "streamable-http") as server:
        tab.fill("URL", f"{server.origin}/mcp", enter=True)
        tab.shows("9 tools")
        tab.page.reload()
        expect(tab.wire).to_contain_text("authorization: [redacted]")
        token = tab.page.get_by_role("textbox", name="Bearer token", exact=True)
        expect(token).to_have_value("typed-token-123")
        assert re.fullmatch(r"tab=\w{8}", tab.page.url.partition("?")[2])
        tab.fill("URL", f"{server.origin.replace('127.0.0.1', 'localhost')}/other", enter=True)
        tab.shows("Not connected")
        expect(token).to_have_value("")


def test_a_server_that_dies_is_shown_with_its_output_and_can_be_reconnected(tab):
    tab.select("Server", "puppet")
    expect(tab.result).to_contain_text('"name": "say"')
    tab.choose_tool("die")
    tab.press("Call")
    tab.shows("Disconnected")
    tab.shows("the puppet died")
    tab.press("Reconnect")
    expect(tab.main.get_by_text("Connected", exact=True)).to_be_visible()


@pytest.mark.parametrize(
    ("headers", "status"), [({}, 200), ({"Host": "other.invalid"}, 403), ({"Origin": "http://other.invalid"}, 403)]
)
def test_it_answers_no_other_site(url, headers, status):
    assert httpx2.get(url, headers=headers, trust_env=False, timeout=60).status_code == status
