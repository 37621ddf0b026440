import os
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from services.helpdesk.database import open_database
from services.helpdesk.guard import Guard
from services.helpdesk.server import TOOL_SCOPES, create_server
from services.helpdesk.verifier import IssuerKeys, fetch_json
from services.serve import serve

path = Path(os.environ.get("HELPDESK_DB") or ".wirelab/helpdesk.db")
issuer = (os.environ.get("ISSUER_URL") or "http://127.0.0.1:8190").removesuffix("/")
jwks_url = os.environ.get("JWKS_URL") or f"{issuer}/jwks.json"
public_urls = [url.removesuffix("/") for url in os.environ.get("PUBLIC_URLS", "").replace(",", " ").split()]

try:
    db = open_database(path)
except (OSError, sqlite3.Error) as error:
    sys.exit(f"helpdesk: cannot use the database {path}: {error}")

keys = IssuerKeys(partial(fetch_json, jwks_url))
guard = partial(Guard, issuer=issuer, keys=keys, tool_scopes=TOOL_SCOPES, public_urls=public_urls)
with closing(db):
    serve(create_server(db), wrap=guard)
