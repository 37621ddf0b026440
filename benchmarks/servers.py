"""CPU per call of the sentiment service, against a tutorial-style server that is given one setting after another."""

from contextlib import ExitStack
from itertools import product

from benchmarks.harness import (
    REVISIONS,
    Effort,
    NotMeasured,
    Result,
    load,
    load_command,
    sentiment_service,
    serving,
)

TUTORIAL, SERVICE = "tutorial-style server", "the sentiment service"
_SETTINGS = {
    "--quiet": "+ no log line per request",
    "--uvloop": "+ uvloop and httptools",
    "--async-tool": "+ an async tool",
    "--json-response": "+ json_response=True",
}
_MOST = dict(zip(REVISIONS, (0.25, 0.30), strict=True))


def measure(effort: Effort) -> Result:
    with ExitStack() as running:
        origins = {
            name: running.enter_context(serving("benchmarks.programs.tutorial_server", *list(_SETTINGS)[:given]))
            for given, name in enumerate([TUTORIAL, *_SETTINGS.values()])
        }
        in_two_writes = serving("benchmarks.programs.sentiment_in_two_writes", "--transport", "streamable-http")
        origins["the service, with two writes a reply"] = running.enter_context(in_two_writes)
        origins[SERVICE] = running.enter_context(sentiment_service())

        def microseconds(key: tuple[str, str]) -> float:
            revision, name = key
            case, _ = load(load_command(f"{origins[name]}/mcp", revision, effort.seconds), effort.seconds)
            if case["server"]["cpu_ms_per_call"] is None:
                raise NotMeasured("this system does not say which process listens on a port")
            return float(case["server"]["cpu_ms_per_call"]) * 1000

        cost = effort.medians(list(product(REVISIONS, origins)), microseconds)

    share = {(revision, name): figure / cost[revision, TUTORIAL] for (revision, name), figure in cost.items()}
    table = [["CPU per call", *(cell for revision in REVISIONS for cell in (f"{revision} µs", "share"))]]
    for name in origins:
        table.append([name, *(cell for r in REVISIONS for cell in (f"{cost[r, name]:,.0f}", f"{share[r, name]:.2f}"))])
    targets = {
        f"at most {most:.2f} of the tutorial-style server at {revision}": share[revision, SERVICE] <= most
        for revision, most in _MOST.items()
    }
    return Result(table, targets)
