"""The playground's login in Chromium, against oidc-provider and the helpdesk."""

from playwright.sync_api import expect

from tests.browser.driving import Tab, chromium, playground
from tests.browser.test_login import answer_the_issuer, issuer, url  # noqa: F401 (fixtures)
from wirelab.lab.oauth.store import LoginFile


def log_in(tab, consent):
    tab.press("Log in")
    with tab.page.expect_popup() as opened:
        tab.page.get_by_role("link", name="Open the login page").click()
    answer_the_issuer(opened.value, consent)
    opened.value.close()


def expire(file, login):
    login.tokens.update(issued_at=1.0, expires_at=2.0)
    file.write(login)


def test_consent_refresh_and_revocation(url, empty_folder):  # noqa: F811
    with chromium() as browser, playground(empty_folder, url) as address:
        tab, file = Tab(browser, address), LoginFile(url)
        # The issuer's pages ask another site for a font.
        tab.page.context.route(lambda to: not to.startswith("http://127.0.0.1:"), lambda route: route.abort())
        log_in(tab, consent=False)
        expect(tab.sidebar).to_contain_text("access_denied")
        assert not file.exists()

        log_in(tab, consent=True)
        tab.shows("with the stored login")
        expect(tab.sidebar).to_contain_text("tickets:write")
        tab.choose_tool("create_ticket")
        tab.fill("title", "Printer")
        tab.fill("priority", "1")
        tab.press("Call")
        expect(tab.result).to_contain_text('"Printer"')

        expire(file, first := file.read())
        tab.press("Reconnect")
        expect(tab.wire).to_contain_text("how the connection opened")
        tab.shows("with the stored login")
        renewed = file.read()
        assert renewed.tokens["access_token"] != first.tokens["access_token"]
        secrets = [login.tokens[kind] for login in (first, renewed) for kind in ("access_token", "refresh_token")]
        assert not any(secret in tab.page.content() for secret in secrets)

        tab.press("Log out")
        tab.shows("Not connected")
        assert not file.exists()
        expire(file, renewed)  # a copy of it is of no use either
        tab.press("Reconnect")
        tab.shows("The stored login has expired")
