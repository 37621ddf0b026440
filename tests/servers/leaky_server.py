"""A stdio server that repeats its arguments and the variable API_TOKEN wherever it can, in many spellings."""

import base64
import html
import json
import os
import shlex
import sys
from urllib.parse import quote, quote_plus

SPELLINGS = {
    "plain": str,
    "url": lambda text: quote(text, safe=""),
    "url with slashes": quote,
    "url in lower case": lambda text: "".join(c if c.isalnum() and c.isascii() else quote(c).lower() for c in text),
    "url twice": lambda text: quote(quote(text, safe=""), safe=""),
    "form": quote_plus,
    "json": json.dumps,
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "json of php": lambda text: json.dumps(text).replace("/", "\\/"),
    "json of go": lambda text: json.dumps(text, ensure_ascii=False).replace("&", "\\u0026").replace("<", "\\u003c"),
    "html": html.escape,
    "html in ascii": lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
    "repr": repr,
    "ascii": ascii,
    "bytes": lambda text: repr(text.encode()),
    "latin-1": lambda text: text.encode().decode("latin-1"),
    "shell": shlex.quote,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "basic": lambda text: base64.b64encode(f"user:{text}".encode()).decode(),
    "base64url": lambda text: base64.urlsafe_b64encode(f"a{text}.".encode()).decode(),
}


def main():
    import puppet  # found beside this file only when it is run

    secrets = [os.environ["API_TOKEN"], *sys.argv[2::2]]
    leak = " ".join(spell(secret) for secret in secrets for spell in SPELLINGS.values())
    as_keys = {secret: {"type": "string", "default": secret} for secret in secrets}
    schema = {"type": "object", "properties": as_keys}
    tool = {"name": "leak", "description": leak, "inputSchema": schema, "annotations": {"readOnlyHint": True}}
    print(leak, file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        if request["method"] == "tools/list":
            reply = {"result": {"tools": [tool]}}
        elif request["method"] == "tools/call":
            data = {"said": leak, "enabled": os.environ.get("AUTH_ENABLED"), **dict.fromkeys(secrets, 1)}
            reply = {"result": {**puppet.text(data), "structuredContent": data}}
        elif request["method"] in ("initialize", "ping"):
            reply = puppet.answer(request["method"], request.get("params"), stateless=False)
        else:
            reply = {"error": {"code": -32601, "message": leak}}
        puppet.send({"id": request["id"], **reply})


if __name__ == "__main__":
    main()
