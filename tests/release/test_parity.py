"""One server, one verdict: each switch of services/broken goes through every command, and they agree.

The commands do not all look as hard. `check` provokes, `run` and pytest judge what an ordinary session shows, `load`
holds each reply to the rules, `fuzz` and `init` call one tool, and `call` and MCPClient only make a call. A new switch
joins by being in the table. Nothing is tried twice: a verdict that depends on how busy the machine is, is a fault.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from services.broken.faults import FAULTS, ODDITIES, SWITCHES
from tests.support.broken_rules import NEED_ISSUER, RULE_OF, WARNINGS_OF
from tests.support.parity import Verdict, prepare_worker, verdicts_on
from wirelab.check.registry import all_rules
from wirelab.protocol.rules.registry import transcript_families

WORKERS = 14  # they mostly wait
# What must fail a load test if it fails `run`. docs/load.md lists the rules.
SEEN_UNDER_LOAD = {"outcome", "stdout-noise", "not-jsonrpc", "reply-id", "duplicate-reply", "envelope"}
SEEN_UNDER_LOAD |= {"output-schema", "not-base64"}
IN_EVERY_REPLY = {"output-schema", "not-base64"}  # not only in a connection's first
PROTOCOL_RULES = {rule.id for family in transcript_families() for rule in family.rules}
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
# `check` names one cause, where `run` names each rule that it breaks.
SYMPTOMS = {"reply-on-get-stream": {"duplicate-reply"}}


def disagreements(switch, verdicts):
    run, check, load = verdicts["run"], verdicts["check"], verdicts["load"]
    named = check.failures | check.warnings
    for name, verdict in verdicts.items():
        if verdict.status not in (0, 1, 3, 4) or "Wirelab itself went wrong" in verdict.said:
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
    if "pytest" in verdicts and bool(verdicts["pytest"].status) != bool(run.status):
        yield "pytest and run differ"
    if not run.status:
        yield from (f"{name} fails where run passes" for name in ("load", "call", "client") if verdicts[name].status)
    if not load.status and (run.status == 3 or run.failures & SEEN_UNDER_LOAD):
        yield "load passes what it can see"
    if (load.failures & IN_EVERY_REPLY) - load.repeated:
        yield "load looks away once it is warm"
    if "fuzz" in verdicts:
        yield from disagreements_of_searches(verdicts, failures)
    # With several cases, `call` may have taken the one that works.
    if (
        not verdicts["call"].status
        and not any(run.cases.values())
        and (run.status == 3 or "outcome" in run.first_step_rules)
    ):
        yield "call passes where run's call failed"


def disagreements_of_searches(verdicts, failures):
    """`fuzz` and `init` call only `add`, which is the scenario's first step. `failures` are those that check names."""
    run, fuzz, init = verdicts["run"], verdicts["fuzz"], verdicts["init"]
    for name in ("fuzz", "init"):
        if (verdicts[name].failures & PROTOCOL_RULES) - failures:
            yield f"{name} holds the server to a rule that check does not"
    if (fuzz.status == 3) != (verdicts["call"].status == 3):
        yield "fuzz and call differ on whether the server was reached"
    if not fuzz.status and run.first_step_rules & IN_EVERY_REPLY:
        yield "fuzz passes a call that run fails"
    if init.status and not run.status:
        yield "init writes what fails where run passes"
    if not init.status and (run.status == 3 or run.first_step_rules & IN_EVERY_REPLY):
        yield "init writes what passes where run fails"


def _pool(workers):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.parity", "wirelab.cli.fuzz", "wirelab.cli.init", "wirelab.cli.run"])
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
    said = "\n".join(f"{name} {verdict.status}: {verdict.said[-600:]}" for name, verdict in verdicts.items())
    assert not found, f"{found}\n{said}"


def test_the_tables_name_only_real_switches():
    assert {*SEEN_BY_RUN, *BY_CHANCE, *ONLY_CHECK_REACHES, *SYMPTOMS} <= SWITCHES.keys()
    assert RULE_OF.keys() == FAULTS.keys()


@pytest.mark.parametrize("name", ["run", "pytest", "load", "check"])
def test_one_command_that_looks_away_is_a_disagreement(name):
    failing = {one: Verdict(1, {"envelope"}) for one in ("run", "pytest", "load", "check")}
    verdicts = {"call": Verdict(0), "client": Verdict(0), **failing}
    assert not list(disagreements("error-code-is-text", verdicts))
    assert list(disagreements("error-code-is-text", verdicts | {name: Verdict(0)}))


@pytest.mark.parametrize("name", ["load", "fuzz", "init"])
def test_a_command_that_misses_a_broken_result_is_a_disagreement(name):
    broken = {"output-schema"}
    failing = Verdict(1, broken, first_step_rules=broken, repeated=broken)
    verdicts = dict.fromkeys(("run", "pytest", "load", "check", "fuzz", "init"), failing)
    verdicts |= {"call": Verdict(0), "client": Verdict(0)}
    assert not list(disagreements("output-mistyped", verdicts))
    blind = Verdict(1, broken) if name == "load" else Verdict(0)
    assert list(disagreements("output-mistyped", verdicts | {name: blind}))
