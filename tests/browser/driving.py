"""Drives the playground in the system's Chromium."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from tests.servers.llm_standins import without_providers
from tests.support import children, missing, wait_until

PATIENCE_MS = 90_000
_AFTER_DRAWING = "new Promise(done => setTimeout(() => requestAnimationFrame(() => setTimeout(done))))"


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        missing("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--disable-gpu"]) as browser,
    ):
        yield browser


@contextmanager
def playground(folder, *arguments, **variables):
    """Runs `wirelab playground` in the folder, with no provider's key, and gives its URL."""
    env = without_providers(os.environ) | {"WIRELAB_BACKEND": "process"} | variables
    command = [sys.executable, "-m", "wirelab", "playground", "--no-browser", "--port", "0", *arguments]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
        assert process.wait(60) == 0


@contextmanager
def held_up():
    """The playground takes nothing in meanwhile, as on a busy machine. It then gets all that the browser has sent."""
    [process] = [child for child, line in children().items() if "-m wirelab playground" in line]
    process.suspend()
    try:
        yield
    finally:
        process.resume()


class Redraws:
    """Follows the page's socket, as the page shows nothing of a redraw between asking for it and its start."""

    def __init__(self, page):
        self.state = "done"
        page.on("websocket", self._follow)

    def _follow(self, socket):
        socket.on("framesent", lambda data: self._sent(BackMsg.FromString(data)))
        socket.on("framereceived", lambda data: self._received(ForwardMsg.FromString(data)))

    def _sent(self, message):
        if message.HasField("rerun_script") and not message.rerun_script.fragment_id:
            self.state = "asked for"

    def _received(self, message):
        if message.HasField("new_session") and not message.metadata.run.fragment_ids:
            self.state = "begun"
        has_ended = message.HasField("script_finished") and message.script_finished == message.FINISHED_SUCCESSFULLY
        if has_ended and self.state == "begun":
            self.state = "done"


class Tab:
    def __init__(self, browser, url):
        self.page = browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        self.page.set_default_timeout(PATIENCE_MS)
        self.requests = []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self._redraws = Redraws(self.page)
        self.page.goto(url)
        self.main = self.page.locator("[data-testid=stMain], [data-testid=stAppScrollToBottomContainer]")
        self.sidebar = self.page.get_by_test_id("stSidebar")
        self.result = self.page.locator(".st-key-result")
        self.wire = self.page.locator(".st-key-wire")
        self.shows("Reconnect")

    def settle(self):
        """Until the page has finished redrawing."""

        def is_done():
            self.page.evaluate(_AFTER_DRAWING)  # also hands us the socket's events
            return self._redraws.state == "done"

        wait_until(is_done)
        expect(self.page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
        expect(self.page.locator("[data-stale=true]")).to_have_count(0)

    def shows(self, text):
        expect(self.main).to_contain_text(text)
        self.settle()

    def select(self, label, option):
        self.settle()
        self.select_at_once(label, option)
        self.settle()

    def select_at_once(self, label, option):
        """It is typed too, as a long list draws only the options in view."""
        box = self.page.get_by_role("combobox", name=label, exact=True)
        box.click()
        box.fill(option)
        self.page.get_by_role("option", name=option, exact=True).click()

    def choose_tool(self, name):
        self.select("Tool", name)
        expect(self.main.locator(".st-key-result")).to_contain_text(f'"name": "{name}"')
        self.settle()

    def unfold(self, title):
        summary = self.page.locator("summary").filter(has=self.page.get_by_text(title, exact=True))
        if not summary.evaluate("summary => summary.parentElement.open"):
            summary.click()

    def fill(self, label, text, enter=False):
        box = self.page.get_by_role("textbox", name=label, exact=True)
        box.fill(text)
        box.press("Enter" if enter else "Tab")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def pick(self, text):
        """A mode, a tab, a page or a switch."""
        self.page.get_by_text(text, exact=True).filter(visible=True).first.click()

    def save(self, name):
        """Saves the calls so far, and gives the command that replays them."""
        self.unfold("Save as a scenario")
        self.fill("Name of the scenario", name)
        self.press("Save")
        self.shows(f"{name}.mcp.yaml. To replay")
        return re.search(r"To replay: wirelab (.*)", self.main.inner_text())[1]

    def ask(self, question, answer):
        self.settle()
        box = self.page.get_by_test_id("stChatInputTextArea")
        box.fill(question)
        box.press("Enter")
        self.shows(answer)
