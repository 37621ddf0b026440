"""The sidebar and Auto mode, drawn by Streamlit's AppTest."""

import threading

import httpx2
import pytest
from streamlit.testing.v1 import AppTest

from tests.servers.canned import canned
from tests.servers.protected import Protected, protected
from tests.support import wait_until
from tests.support.certificates import make_certificates, server_context
from tests.support.labs import broken, write_lab
from wirelab.lab.flags import ConnectionFlags
from wirelab.llm.messages import LLMReply, RequestedCall
from wirelab.llm.model import LanguageModel
from wirelab.playground.views import escaped
from wirelab.playground.workspace import ModelMenu, Workspace


def pages(workspace):
    from wirelab.playground.views import app, state

    app.show(workspace, state.BrowserTabs())


class Page:
    def __init__(self, workspace):
        self.workspace, self.app = workspace, AppTest.from_function(pages, args=(workspace,), default_timeout=90).run()

    def text(self):
        assert not self.app.run().exception
        return " ".join(one.proto.body for kind in ("html", "markdown") for one in self.app.get(kind))

    def shows(self, text):
        wait_until(lambda: text in self.text())

    def set(self, kind, label, value):
        next(one for one in getattr(self.app, kind) if one.label == label).set_value(value).run()

    def press(self, label):
        next(one for one in self.app.button if one.label == label).click().run()

    def go_to(self, url):
        self.set("selectbox", "Server", "Another, by URL…")
        self.set("text_input", "URL", url)


@pytest.fixture
def page(empty_folder, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(empty_folder / "config"))
    write_lab({"ann": {"token": "a-token-of-ann"}}, mine=broken("stdio", "streamable-http"))
    with Workspace(
        [], ConnectionFlags(backend="process"), ModelMenu("ollama", "small", "http://127.0.0.1:1")
    ) as workspace:
        page = Page(workspace)
        page.shows("9 tools")
        yield page


def test_identities_saving_a_stopped_turn_and_a_dead_server(page, monkeypatch):
    page.set("selectbox", "Identity", "ann")
    page.shows("as ann")
    page.set("selectbox", "Transport", "stdio")
    page.shows("not as ann: stdio has no identities")
    page.set("selectbox", "Transport", "auto")
    page.shows("/mcp  ·  as ann")
    page.press("Call")
    page.shows("It will be scenarios")
    page.press("Save")
    page.shows("Wrote 1 step")

    silence, replies = threading.Event(), []
    monkeypatch.setattr(LanguageModel, "__init__", lambda self, settings: setattr(self, "settings", settings))
    monkeypatch.setattr(LanguageModel, "send", lambda *_: replies.pop() if replies else silence.wait(600))
    page.set("radio", "Mode", "Auto")
    page.app.chat_input[0].set_value("Anyone?").run()
    page.press("Stop")
    page.shows("Stopped.")
    silence.set()
    replies.append(LLMReply("", [RequestedCall("1", "remember", {"note": "never"})]))
    page.app.chat_input[0].set_value("Note it").run()
    page.shows("not marked read-only")
    page.press("Reconnect")
    page.shows("The call to remember was not sent")

    page.shows("9 tools")
    [server] = page.workspace.lab.servers.values()
    server.act("kill")
    page.shows("Disconnected")


def test_a_login_and_certificates_from_the_sidebar(page, tmp_path):
    with protected() as server:
        page.go_to(server.url)
        page.shows("use Log in or Bearer token in the sidebar")
        page.press("Log in")
        [link] = wait_until(lambda: page.app.run().get("link_button"))
        httpx2.get(link.proto.url, follow_redirects=True, trust_env=False)
        page.shows("with the stored login")
        page.press("Call")
        page.shows("scope: read")
        assert "s3cret" not in page.text()
        page.press("Log out")
        page.shows("Not connected")

    server, context = Protected(tokens={"typed-token-456": "read"}), server_context(make_certificates(tmp_path), True)
    with canned(server.answer, context) as (server.origin, _):
        page.go_to(server.url)
        page.shows("as the CA file, under Certificates in the sidebar")
        page.set("text_input", "Bearer token", "typed-token-456")
        for label, name in (("CA file", "ca.pem"), ("Client certificate", "client.pem"), ("Key file", "client.key")):
            page.set("text_input", label, str(tmp_path / name))
        page.shows("with the typed token")


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("openai:standin failed", "openai:standin failed"),
        ("http://x is down", "http://x is down"),
        ("the end", "The end"),
    ],
)
def test_a_message_keeps_the_case_of_a_name(message, shown):
    assert escaped.sentence(message) == shown
