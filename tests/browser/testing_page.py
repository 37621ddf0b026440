"""Drives the playground's Test page."""

from playwright.sync_api import expect

from tests.browser.driving import Tab


class TestingTab(Tab):
    __test__ = False

    def __init__(self, browser, url):
        super().__init__(browser, url)
        self.report = self.page.frame_locator("iframe[title=Report]")
        self.pick("Test")
        self.shows("Load reports")

    def open(self, name):
        self.page.get_by_role("tab", name=name).click()
        expect(self.page.get_by_role("tab", name=name)).to_have_attribute("aria-selected", "true")
        self.settle()

    def add(self, label, option):
        """To a list of choices, which draws only those in view."""
        box = self.page.get_by_role("combobox", name=label)
        box.click()
        box.fill(option)
        self.page.get_by_role("option", name=option, exact=True).click()
        self.page.keyboard.press("Escape")
        self.settle()

    def play(self, scenario):
        self.open("Scenarios")
        if (clear := self.main.get_by_role("button", name="Clear all")).count():
            clear.click()
            expect(self.main.get_by_role("button", name="Run", exact=True)).to_be_disabled()
        self.add("Scenarios", scenario)
        self.press("Run")

    def reports(self, *texts):
        for text in texts:
            expect(self.report.locator("main")).to_contain_text(text)
        self.settle()
