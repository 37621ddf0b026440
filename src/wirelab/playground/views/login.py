"""Logging in and out, in the sidebar."""

from collections.abc import Callable

import streamlit as st

from wirelab._util.errors import InputError
from wirelab._util.text import one_line
from wirelab.lab.logins import log_out_of
from wirelab.lab.oauth.store import LoginFile
from wirelab.playground.connection import ConnectionAttempt, PendingLogin
from wirelab.playground.views import escaped, state
from wirelab.playground.views.wording import in_page_words

_CLIENT = {"client_id": "Client ID", "client_secret": "Client secret", "redirect_uri": "Redirect URI"}


def show(attempt: ConnectionAttempt, reconnect: Callable[[], None]) -> None:
    file, opened, login = attempt.login_file, attempt.opened, attempt.login
    if not (file and opened):
        return
    things, key = state.tab().things, f"login {file.path.name}"

    def log_in() -> None:
        client = {field: state.value(f"{key} {field}", "").strip() for field in _CLIENT}
        attempt.login = PendingLogin(opened, client, [state.value(f"{key} scopes", "")])

    def log_out() -> None:
        log_out_of(opened, lambda warning: things.update(logout=f"Logged out, but {warning}"))
        reconnect()

    if login and not (login.job.done.is_set() or login.is_cancelled):
        _under_way(login)
        return
    if login and login.job.error and not login.is_cancelled:
        escaped.problem(in_page_words(str(login.job.error)))
    if warning := things.pop("logout", ""):
        escaped.text(warning, "wl-box wl-warn wl-small")
    is_stored = file.exists()
    if is_stored:
        _stored(file, attempt)
    with st.container(horizontal=True, gap="xsmall"):
        st.button("Log in", on_click=log_in)
        if is_stored:
            st.button("Log out", on_click=log_out)
        with st.popover("Options", type="tertiary"):
            state.text_input("Scopes", f"{key} scopes", placeholder="beside those that the server names")
            for field, label in _CLIENT.items():
                kind = "password" if field == "client_secret" else "default"
                hint = "of a client that you registered"
                state.text_input(label, f"{key} {field}", type=kind, placeholder=hint, autocomplete="off")


def _stored(file: LoginFile, attempt: ConnectionAttempt) -> None:
    try:
        stored = file.read()
    except InputError as error:
        escaped.problem(str(error))
        return
    if attempt.login_has_expired:
        escaped.text("The stored login has expired.", "wl-box wl-warn wl-small")
        return
    scopes = " ".join(stored.tokens.get("scopes") or ()) if stored else ""
    said = f"A login is stored{f', with the scopes {one_line(scopes, 300)}' if scopes else ''}."
    if attempt.link and not attempt.credentials:
        said += " It is not used while other credentials are given."
    escaped.text(said, "wl-muted")


def _under_way(login: PendingLogin) -> None:
    if login.url and login.callback:
        escaped.link(login.url, "Open the login page")
        st.caption("If that ends on a page that does not load, paste its address here.")
        key = f"pasted {id(login)}"  # not kept: it holds the authorization code
        pasted = st.text_input("Address after the login", key=key, type="password", autocomplete="off").strip()
        if pasted and not login.callback.take(pasted):
            escaped.problem("That is not the address of this login. Paste all of it.")
    else:
        st.caption("Asking the server where to log in…")
    st.button("Cancel the login", on_click=login.cancel)
