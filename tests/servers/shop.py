"""The puppet with a shop's tools. It notes each of its writes in the file `journal`, and $BUG plants a fault."""

import datetime
import itertools
import json
import os
import random
import runpy
import sys
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

PUPPET = runpy.run_path(str(Path(__file__).with_name("puppet.py")))
BUG, text = os.environ.get("BUG", ""), PUPPET["text"]
POLLS = itertools.count(1)
NUMBERS = list(range(1, 11))
random.shuffle(NUMBERS)


def note(what, wait=0):
    with open("journal", "a", encoding="utf-8") as journal:
        journal.write(f"{what}\n")
    time.sleep(wait)
    return text({"noted": what})


def invoice(customer="nobody"):
    note("invoice")
    made = {"id": str(uuid.uuid4()), "at": datetime.datetime.now().isoformat(), "customer": customer, "total": 5}
    changes = {"null-time": {"at": None}, "epoch-time": {"at": time.time()}, "total": {"total": 6}}
    made |= changes.get(BUG, {})
    return text({key: value for key, value in made.items() if (BUG, key) != ("no-id", "id")})


def charge(dollars):
    body = json.dumps({"cents": dollars if BUG == "dollars" else dollars * 100}).encode()
    request = urllib.request.Request(f"{os.environ['PAY_URL']}/charges?v=2", body, {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=20) as response:
            return text(response.read().decode())
    except OSError as error:
        return {**text(f"the payment failed: {error}"), "isError": True}


def fetch(url, body=None):
    """As a server does whose API's address is in its code. `$NAME` in the URL is that variable."""
    request = urllib.request.Request(os.path.expandvars(url), body and json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    request.add_header("Authorization", f"Bearer {os.environ.get('API_KEY', 'none')}")
    try:
        with urllib.request.urlopen(request, timeout=20) as response:
            return text(response.read().decode())
    except OSError as error:
        return {**text(f"the request failed: {error}"), "isError": True}


PUPPET["TOOLS"].update(
    fetch=fetch,
    note=note,
    invoice=invoice,
    charge=charge,
    echo=lambda **arguments: text(arguments),
    job=lambda: text({"done": next(POLLS) >= 3}),
    ticket=lambda: text({"number": min(NUMBERS.pop(), 9 if BUG == "twice" else 10), "id": str(uuid.uuid4())}),
)

if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            params = request.get("params", {})
            stateless = PUPPET["STATELESS"] in params.get("_meta", {}).values()
            reply = PUPPET["answer"](request["method"], params, stateless)
            if stateless and "result" in reply:
                reply["result"]["resultType"] = "complete"
            PUPPET["send"]({"id": request["id"], **reply})
