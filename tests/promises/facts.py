"""What a program can rely on in a checkout, part by part, as `{subject: [fact, ...]}`.

A later release may add subjects and facts, and may drop none. A fact that begins with "requires" is the other way
round: it may be dropped, and not added.
"""

import json
import re
import shlex
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.servers.llm_standins import KEY, StandIn, calls
from tests.support import free_port, wait_until
from tests.support.demo_servers import client

HERE = Path(__file__).parent
RELEASES = sorted((HERE / "releases").glob("*/"))
DEMOS = ("sentiment", "toolbox", "showcase", "helpdesk", "broken")

# Played in a copy of `project/`. The report of NAME is NAME.json.
COMMAND_LINES = {
    "run-passed": "run sum.mcp.yaml --target good --json run-passed.json",
    "run-failed": "run wrong.mcp.yaml --target web --json run-failed.json",
    "run-broken-rule": "run sum.mcp.yaml --target noisy --json run-broken-rule.json",
    "run-unreachable": "run sum.mcp.yaml --target dead --json run-unreachable.json",
    "run-no-file": "run missing.mcp.yaml --target good",
    "validate": "validate sum.mcp.yaml sums.eval.yaml lab.yaml",
    "check-passed": "check good --protocol 2025-11-25 --json check-passed.json",
    "check-failed": "check noisy --protocol 2025-11-25 --json check-failed.json",
    "check-unreachable": "check dead",
    "load": "load sum.mcp.yaml --target web --protocol 2025-11-25 -u 1 -d 2 --json load.json",
    "snapshot": "snapshot good --json snapshot.json",
    "compare-same": "compare snapshot.json good",
    "compare-breaking": "compare snapshot.json renamed --json compare-breaking.json",
    "list": "list web --json list.json",
    "call": "call good add a=2 b=3 --json call.json",
    "call-no-tool": "call good nothing",
    "call-unreachable": "call dead add",
    "eval": "eval sums.eval.yaml --json eval.json",
    "no-command": "nothing",
}
# The keys below these are data: a header's name, a case's id, a server's own schema.
FREE_KEYS = {"headers", "values", "inputSchema", "outputSchema", "capabilities", "annotations"}
ROUTES = {
    "issuer": [
        *("GET /health", "GET /.well-known/oauth-authorization-server", "GET /jwks.json", "GET /authorize"),
        *("POST /token", "POST /register", "POST /lab/token", "POST /lab/rotate"),
    ],
    "helpdesk --transport streamable-http": ["GET /.well-known/oauth-protected-resource/mcp", "POST /mcp"],
    "sentiment --transport sse": ["GET /health", "GET /sse", "POST /messages/"],
    "sentiment --transport streamable-http": ["GET /health", "POST /mcp", "POST /mcp/"],
    "broken --transport sse": ["GET /health", "GET /sse"],
}


def broken_promises(frozen, now):
    """A sentence for each fact that a program could have relied on, and that no longer holds."""
    found = []
    for subject, facts in frozen.items():
        if subject not in now:
            found.append(f"{subject}: gone")
            continue
        lost, gained = set(facts) - set(now[subject]), set(now[subject]) - set(facts)
        found += [f"{subject}: no longer {fact}" for fact in sorted(lost) if not fact.startswith("requires")]
        found += [f"{subject}: now {fact}" for fact in sorted(gained) if fact.startswith("requires")]
    return found


def frozen(release, part):
    return json.loads((release / "facts" / f"{part}.json").read_text(encoding="utf-8"))


def _introspected(part):
    return lambda checkout: json.loads(checkout.output(HERE / "introspect.py", part))


def pytest_plugin(checkout):
    with tempfile.TemporaryDirectory() as folder:
        start = ("-m", "pytest", "--disable-plugin-autoload", "-pwirelab")
        text = "".join(checkout.output(*start, flag, cwd=folder) for flag in ("--help", "--fixtures", "--markers"))
    return {
        "options": re.findall(r"^  (--wirelab-[\w-]+=?)", text, re.M),
        "fixtures": re.findall(r"^(wirelab_\w+(?: \[\w+ scope\])?) --", text, re.M),
        "marker": re.findall(r"(?:^|, )(\w+)", re.search(r"@pytest.mark.wirelab\((.*?)\)", text)[1]),
    }


def make(checkout):
    text = (checkout.root / "Makefile").read_text(encoding="utf-8")
    recipes = re.findall(r"^([a-z-]+):.*\n((?:\t.*\n)*)", text, re.M)
    return {f"make {name}": [f"takes {v}" for v in ("NAME", "ARGS") if f"$({v})" in recipe] for name, recipe in recipes}


def rules(checkout):
    """From the manual, which a test keeps equal to the code."""
    text = (checkout.root / "docs" / "rules.md").read_text(encoding="utf-8")
    return {"rules": re.findall(r"^\| `([\w-]+)` \|", text, re.M)}


def demo_flags(checkout):
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in (*DEMOS, "issuer"):
            usage = checkout.output("-m", f"services.{name}", "--help", cwd=folder).partition("\n\n")[0]
            found[name] = re.findall(r"--[\w-]+|(?<=[{,])[\w-]+", usage)
    for line in checkout.output("-m", "services.broken", "--list").splitlines():
        name, transports = line.split()[:2]
        found[f"broken --fault {name}"] = transports.split(",")
    return found


def demo_routes(checkout):
    found = {}
    with ExitStack() as stack:
        folder, http = stack.enter_context(tempfile.TemporaryDirectory()), stack.enter_context(client())
        for server, routes in ROUTES.items():
            port = free_port()
            command = [checkout.python, "-m", *f"services.{server} --port {port}".split()]
            process = subprocess.Popen(command, cwd=folder, env=checkout.environment(), stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            origin = f"http://127.0.0.1:{port}"
            wait_until(lambda origin=origin: http.get(f"{origin}/health").is_success)
            found[server] = []
            for method, path in map(str.split, routes):
                with http.stream(method, origin + path, json={} if method == "POST" else None) as response:
                    found[server].append(f"{method} {path} answers {response.status_code}")
    return found


def command_lines(checkout, folder):
    """Each command line's exit status, and the keys of its report, which is left in `folder`."""
    for path in (HERE / "project").iterdir():
        (folder / path.name).write_bytes(path.read_bytes())
    found = {}
    with StandIn() as standin:
        standin.script = lambda body: calls("add", a=1, b=2)
        model = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": standin.address("openai"), "OPENAI_MODEL": "m"}
        for name, line in COMMAND_LINES.items():
            done = checkout.run("-m", "wirelab", *shlex.split(line), cwd=folder, **model)
            found[name] = [f"exits with {done.returncode}"]
            if (report := folder / f"{name}.json").exists():
                found[name] += sorted(set(_keys(json.loads(report.read_text(encoding="utf-8")))))
    return found


def _keys(value, path="$"):
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a boolean", int: "a number", float: "a number"}
    if value is not None:
        yield f"{path} is {value if path == '$.format' else kinds[type(value)]}"
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict) and path.rpartition(".")[2] not in FREE_KEYS:
        for key, item in value.items():
            yield from _keys(item, f"{path}.{key}")


QUICK = {
    "commands": _introspected("commands"),
    "python": _introspected("python"),
    "locust": _introspected("locust"),
    "pytest": pytest_plugin,
    "make": make,
}
SLOW = {"demo-flags": demo_flags, "demo-routes": demo_routes}
