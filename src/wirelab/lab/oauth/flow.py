"""Logs a person in: the authorization code grant with PKCE, from discovery to the stored login."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from mcp.client import oauth

from wirelab._util import secrets
from wirelab._util.text import one_line
from wirelab.lab.oauth.browser import Callback
from wirelab.lab.oauth.client import STEPS, OAuthClient, OAuthFailed
from wirelab.lab.oauth.store import Login, LoginFile, LoginOptions

# Is given the URL that the person must visit, and the callback, which can take a pasted URL or be cancelled.
ShowUrl = Callable[[str, Callback], None]

_PATIENCE_SECONDS = 300  # with the person at the browser
_ANY_PORT = "http://127.0.0.1:0"


def log_in(
    client: OAuthClient, file: LoginFile, options: LoginOptions, show: ShowUrl, more_scopes: Sequence[str] = ()
) -> Login:
    """Runs the flow and stores the login, which as a rule keeps the scopes of an earlier one. Raises OAuthFailed."""
    earlier = file.read()
    tokens = oauth.Tokens.model_validate(earlier.tokens) if earlier else None
    # A given client's secret goes only to the authorization server that it was first used with.
    same_client = earlier and options.client_id and options.client_id == earlier.options.client_id
    known_issuer = tokens.authorization_server.issuer if tokens and same_client else None
    found = client.discover(issuer=known_issuer, resource=options.resource)
    issuer = found.authorization_server.issuer

    # The issuer's hash in the path tells one issuer's callback from another's. A registered URI cannot have it.
    is_registered = options.client_id or options.client_metadata_url
    uri = options.redirect_uri or _ANY_PORT + ("/callback" if is_registered else "/{issuer_hash}/callback")
    with closing(Callback(uri)) as callback:
        context = replace(
            client.context(
                redirect_uri=callback.redirect_uri,
                allow_fixed_redirect_uri=True,
                resource=options.resource,
                assume_pkce_support=options.assume_pkce,
                scopes=options.scopes if options.only_these_scopes else None,
            ),
            client_metadata_url=options.client_metadata_url,
            tokens=None if options.only_these_scopes else tokens,  # or it would keep their scopes
            additional_scopes=[*options.scopes, *more_scopes],
        )
        scopes = client.run("choosing the scopes", STEPS.select_scopes(context, found))
        client.trace(f"  {one_line(' '.join(scopes), 500) or 'the default ones'}")
        if options.client_id:
            registered = oauth.RegisteredClient(
                issuer=issuer, client_id=options.client_id, client_secret=options.client_secret
            )
        else:
            registered = client.run("getting a client id", STEPS.get_client(context, found, scopes))
            client.trace(f"  {one_line(registered.client_id)} ({registered.kind.replace('_', ' ')})")
        secrets.remember(registered.client_secret or "")

        step = "asking for consent"
        pending = client.run(step, STEPS.start_authorization(context, found, registered, scopes))
        callback.state = pending.state
        show(pending.url, callback)
        if not (visited := callback.wait(_PATIENCE_SECONDS)):
            raise OAuthFailed(step, f"the browser did not come back to {one_line(pending.redirect_uri)}")
    tokens = client.run("exchanging the code", STEPS.finish_authorization(context, pending, visited))
    login = Login(options, tokens.model_dump(mode="json"))
    file.write(login)
    return login
