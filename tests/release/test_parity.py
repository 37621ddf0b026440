"""One server, one verdict: each switch of services/broken goes through every command, and they agree.

The commands do not all look as hard. `check` provokes, `run` and pytest judge what an ordinary session shows, `load`
holds it to the cheap rules, and `call` and MCPClient only make a call. A new switch joins by being in the table.
"""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import pytest

from services.broken.faults import FAULTS, ODDITIES, SWITCHES
from tests.support.broken_rules import NEED_ISSUER, RULE_OF, WARNINGS_OF
from tests.support.parity import Verdict, prepare_worker, verdicts_on
from wirelab.check.registry import all_rules

WORKERS = 14  # they mostly wait
# What must fail a load test if it fails `run`. docs/load.md lists the rules.
SEEN_UNDER_LOAD = {"outcome", "stdout-noise", "not-jsonrpc", "reply-id", "duplicate-reply", "envelope"}
SEEN_UNDER_LOAD |= {"output-schema", "not-base64"}
# An ordinary session shows these, so `run` may not agree by seeing nothing.
SEEN_BY_RUN = """
    log-at-start log-during-call log-at-exit json-log latin1-output nan-output length-in-characters error-loses-id
    duplicate-reply answers-notification no-jsonrpc-field result-and-error error-code-is-text notification-has-id
    early-request no-server-info no-cache-hints half-migrated cache-scope-varies unasked-log stateless-server-request
    undeclared-tools undeclared-logging unasked-list-changed unasked-update null-cursor bad-input-schema required-null
    invalid-schema-type dangling-ref required-undefined array-without-items bad-tool-name no-description
    bad-header-annotation output-mistyped output-missing output-without-text bad-base64 is-error-is-text system-role
    object-as-text progress-backwards progress-wrong-token
""".split()  # noqa: SIM905
# Whether a session meets these depends on how its bytes fall into reads, or on the order of its requests.
BY_CHANCE = {"first-line-only", "list-varies", "drops-when-busy"}
# To any other command this is a process that never writes a byte. `check` tries a second copy with LSP's header.
ONLY_CHECK_REACHES = {"lsp-framing"}
# MCPClient is the SDK's client, which refuses an endpoint on another origin. That is why the others warn of it.
SDK_REFUSES = {"other-origin"}
# `check` names one cause, where `run` names each rule that it breaks.
SYMPTOMS = {"reply-on-get-stream": {"duplicate-reply"}}


def disagreements(switch, verdicts):
    run, check, load = verdicts["run"], verdicts["check"], verdicts["load"]
    named = check.failures | check.warnings
    if switch in SDK_REFUSES:
        if not verdicts["client"].status:
            yield "the SDK no longer refuses it"
        verdicts = verdicts | {"client": Verdict(0)}
    for name, verdict in verdicts.items():
        if verdict.status not in (0, 1, 3) or "Wirelab itself went wrong" in verdict.said:
            yield f"{name} went wrong, or never ended"
    if switch in ODDITIES:
        yield from (f"{name} fails a legal server" for name, verdict in verdicts.items() if verdict.status)
        if check.warnings != set(WARNINGS_OF.get(switch, ())):
            yield "check warns of other things than it should"
        if not set(run.cases) == set(load.cases) == set(check.cases):
            yield "they test different revisions"
    elif named != {RULE_OF[switch]}:
        yield f"check should name {RULE_OF[switch]}, and nothing else"
    if switch in BY_CHANCE:
        return

    if switch in SEEN_BY_RUN and RULE_OF[switch] not in run.failures | run.warnings:
        yield f"run should name {RULE_OF[switch]}"
    failures = check.failures | SYMPTOMS.get(switch, set())
    if (run.failures & all_rules().keys()) - failures or (run.warnings & all_rules().keys()) - named:
        yield "run holds the server to a rule that check does not"
    if len({each.status == 3 for each in (run, load, check)}) > 1 and switch not in ONLY_CHECK_REACHES:
        yield "they differ on whether the server was reached"
    if bool(verdicts["pytest"].status) != bool(run.status):
        yield "pytest and run differ"
    if not run.status:
        yield from (f"{name} fails where run passes" for name in ("load", "call", "client") if verdicts[name].status)
    if not load.status and (run.status == 3 or run.failures & SEEN_UNDER_LOAD):
        yield "load passes what it can see"
    # With several cases, `call` may have taken the one that works.
    if not verdicts["call"].status and not any(run.cases.values()) and (run.status == 3 or run.first_step_failed):
        yield "call passes where run's call failed"


def _pool(workers):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.parity", "wirelab.cli.check", "wirelab.cli.run"])
    return ProcessPoolExecutor(workers, context, prepare_worker)


@pytest.fixture(scope="module")
def futures(request):
    """The selected switches, side by side."""
    chosen = [item.callspec.params["switch"] for item in request.session.items if "futures" in item.fixturenames]
    with _pool(WORKERS) as pool:
        yield {switch: pool.submit(verdicts_on, switch) for switch in chosen}
        pool.shutdown(cancel_futures=True)


# Those that need an issuer concern only `check`, and are in test_check_tokens.py.
@pytest.mark.parametrize("switch", [switch for switch in SWITCHES if switch not in NEED_ISSUER])
def test_every_command_agrees(switch, futures):
    verdicts = futures[switch].result()
    found = list(disagreements(switch, verdicts))
    if found:
        # This test crowds the machine, which brings time-outs and makes quick tools look slow to the timing probes.
        warnings.warn(f"{switch} is tried again: {found}", stacklevel=1)
        with _pool(1) as pool:
            verdicts = pool.submit(verdicts_on, switch).result()
        found = list(disagreements(switch, verdicts))
    said = "\n".join(f"{name} {verdict.status}: {verdict.said[-600:]}" for name, verdict in verdicts.items())
    assert not found, f"{found}\n{said}"


def test_the_tables_name_only_real_switches():
    assert {*SEEN_BY_RUN, *BY_CHANCE, *ONLY_CHECK_REACHES, *SDK_REFUSES, *SYMPTOMS} <= SWITCHES.keys()
    assert RULE_OF.keys() == FAULTS.keys()


@pytest.mark.parametrize("name", ["run", "pytest", "load", "check"])
def test_one_command_that_looks_away_is_a_disagreement(name):
    failing = {one: Verdict(1, {"envelope"}) for one in ("run", "pytest", "load", "check")}
    verdicts = {"call": Verdict(0), "client": Verdict(0), **failing}
    assert not list(disagreements("error-code-is-text", verdicts))
    assert list(disagreements("error-code-is-text", verdicts | {name: Verdict(0)}))
