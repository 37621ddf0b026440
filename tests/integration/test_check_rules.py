"""Each rule fires on its switch of services/broken, and is silent without it.

Switches that do not mask each other share a server, and each must then be named exactly once.
EVERY_FAULT=1 tries each switch alone, on each of its transports and in both eras, which takes some minutes.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest

from services.broken.faults import AUTH_FAULTS, AUTH_ODDITIES, FAULTS
from tests.support.broken_rules import NEED_ISSUER, RULE_OF, WARNINGS_OF
from tests.support.checking import HANDSHAKE, STATELESS, broken, examine, named
from tests.support.crooked_rules import PROBE_MODULES, RULE_MODULES
from wirelab.check.registry import PROBES, TRANSCRIPT_RULES
from wirelab.protocol.rules.registry import families_in

HTTP = "streamable-http"
BOTH = None
# The transport, the revision, the tools that may be called, and the switches.
HEALTHY = [(transport, BOTH, "all", "") for transport in ("stdio", "sse", HTTP)]
GROUPS = [
    ("stdio", HANDSHAKE, "none", "lsp-framing"),
    ("stdio", HANDSHAKE, "none", "unflushed"),
    ("stdio", HANDSHAKE, "none", "dies-at-launch"),
    ("stdio", HANDSHAKE, "none", "invents-revision"),
    ("stdio", HANDSHAKE, "none", "strict-initialize"),
    ("stdio", HANDSHAKE, "none", "refuses-unknown-revision"),
    ("stdio", STATELESS, "none", "no-discover"),
    ("stdio", STATELESS, "none", "first-line-only"),
    ("stdio", STATELESS, "none", "bad-line-hangs"),
    (
        "stdio",
        HANDSHAKE,
        "none",
        "log-at-start bad-line-fatal id-changes-type answers-notification claims-any-revision bad-input-schema "
        "declared-not-implemented cursor-loop no-ping no-server-info not-utf8",
    ),
    (
        "stdio",
        HANDSHAKE,
        "echo,add,fail,picture",
        "orphan output-mistyped bad-base64 object-as-text leaks-traceback unknown-tool-is-error any-cursor no-batches "
        "bad-line-ignored undeclared-logging bad-uri null-cursor early-request lists-revisions-in-error "
        "missing-resource-wrong-code unknown-method-wrong-code jsonrpc-unchecked",
    ),
    (
        "stdio",
        HANDSHAKE,
        "echo,add,fail,slow,confirm",
        "crash-on-eof output-without-text tool-error-hidden progress-backwards ignores-client-capabilities "
        "log-level-ignored old-cancel-ignored arguments-unchecked array-without-items no-description bad-tool-name "
        "pages-overlap order-varies resource-type-differs listed-resource-missing notification-has-id",
    ),
    (
        "stdio",
        STATELESS,
        "slow,confirm,remember,recall",
        "half-migrated retired-error-code stateless-server-request unasked-log listen-untagged state-unchecked "
        "cancel-ignored meta-unchecked needs-discover lost-writes bad-header-annotation progress-over-total",
    ),
    ("stdio", STATELESS, "slow,confirm", "one-call-blocks-all progress-wrong-token empty-input-required"),
    ("stdio", STATELESS, "slow,add", "crash-on-cancel buffered-stream nan-output refuses-when-busy"),
    ("stdio", STATELESS, "slow,fail", "optional-needed error-not-flagged unknown-tool-succeeds required-undefined"),
    ("stdio", STATELESS, "fail", "tool-hangs error-code-is-text"),
    ("sse", HANDSHAKE, "none", "endpoint-404"),
    ("sse", HANDSHAKE, "none", "wrong-event-name"),
    ("sse", HANDSHAKE, "none", "single-client duplicate-reply undeclared-tools params-required id-zero-ignored"),
    ("sse", HANDSHAKE, "none", "metadata-without-issuer token-in-query session-is-login bad-token-500"),
    ("sse", HANDSHAKE, "none", "login-undiscoverable any-token"),
    ("sse", HANDSHAKE, "none", "token-optional cursor-refused"),
    (HTTP, HANDSHAKE, "none", "wrong-content-type"),
    (HTTP, HANDSHAKE, "none", "error-ends-session get-404 session-id-with-space origin-400"),
    (HTTP, STATELESS, "none", "errors-are-200"),
    (HTTP, STATELESS, "none", "routing-headers-ignored stream-left-open"),
    (
        HTTP,
        HANDSHAKE,
        "none",
        "redirect dead-session-400 origin-unchecked host-unchecked version-header-ignored guessable-session "
        "cors-hides-session stream-not-freed no-chunked-bodies bad-json-500 null-id-on-parse-error",
    ),
    (
        "stdio",
        HANDSHAKE,
        "echo,confirm",
        "duplicate-keys stray-cancel bad-meta-key bad-media-type path-traversal nested-form",
    ),
    ("stdio", STATELESS, "confirm", "bad-traceparent password-form completion-unchecked"),
    ("stdio", STATELESS, "confirm", "anonymous-discover unanswered-tool-use"),
    ("sse", HANDSHAKE, "none", "plain-http-issuer no-challenge"),
    (HTTP, HANDSHAKE, "none", "version-header-needed text-replaced prompt-unchecked"),
    (HTTP, HANDSHAKE, "slow", "crossed-replies any-session message-on-two-streams"),
    (HTTP, HANDSHAKE, "slow", "leaving-client-breaks repeated-event-ids"),
]
ALONE = [
    (transport, BOTH, "all", name)
    for name, fault in FAULTS.items()
    for transport in fault.transports
    if name not in NEED_ISSUER and (name != "dies-at-launch" or transport == "stdio")
]
CASES = HEALTHY + (ALONE if os.environ.get("EVERY_FAULT") else GROUPS)


def run(transport, revision, tools, switches):
    headers = (
        ["authorization: Bearer secret", "x-tenant: acme"]
        if (AUTH_FAULTS | AUTH_ODDITIES) & {*switches.split()}
        else []
    )
    with broken(transport, *switches.split()) as target:
        return examine(target, tools, [revision] if revision else [], headers=headers)


@pytest.fixture(scope="module")
def records(request):
    """A check mostly waits, so the selected cases run side by side."""
    items = [item for item in request.session.items if item.path == request.path and "records" in item.fixturenames]
    wanted = ([item.callspec.params["case"]] if hasattr(item, "callspec") else CASES + LEGAL for item in items)
    with ThreadPoolExecutor(6) as pool:
        yield {case: pool.submit(run, *case) for case in dict.fromkeys(chain.from_iterable(wanted))}
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[3].partition(' ')[0] or 'healthy'}")
def test_each_switch_is_named_once_and_nothing_else_is(case, records):
    record = records[case].result()
    said = "\n".join(f"{finding.rule}: {finding.message}" for finding in record.findings)
    assert named(record) == sorted(RULE_OF[switch] for switch in case[3].split()), said
    for finding in record.findings:
        assert finding.rule == "unreachable" or (finding.frames and finding.spec and finding.fix), finding
        assert finding.origin is None, "services/broken has many of an SDK's habits, and no SDK"


def test_a_lost_write_fails_both_eras():
    record = run(HTTP, BOTH, "remember,recall", "lost-writes")
    assert (named(record), [case.verdict for case in record.cases]) == (["lost-update"], ["failed", "failed"])


def test_a_probe_that_is_turned_away_while_the_last_client_leaves_is_run_again():
    record = run(HTTP, HANDSHAKE, "none", "single-client late-delete")
    assert named(record) == ["one-client-only"]


def test_every_rule_and_every_switch_is_accounted_for():
    assert RULE_OF.keys() == FAULTS.keys()
    tried = [*NEED_ISSUER, *(switch for group in GROUPS for switch in group[3].split())]
    elsewhere = [
        *(f"{PROBES}.{name}" for name in (*PROBE_MODULES, "directories", "skills")),
        *(f"{TRANSCRIPT_RULES}.{name}" for name in RULE_MODULES),
    ]
    families = {*families_in(TRANSCRIPT_RULES), *families_in(PROBES)} - {families_in(name)[0] for name in elsewhere}
    rules = {rule.id for each in families for rule in each.rules}
    assert {RULE_OF[switch] for switch in tried} == {
        *rules,
        "unreachable",
        "error-not-flagged",
        "lost-update",
    }  # fuzz has these too


# Legal behaviour next door to a fault. Those that do not mask each other share a server.
LEGAL = [
    ("stdio", HANDSHAKE, "none", "late-newline slow-threads moving-cursor any-folder"),
    ("stdio", STATELESS, "confirm", "asks-again defers slash-in-argument dotted-name"),
    ("sse", HANDSHAKE, "none", "moved-stream static-token tenant-header"),
    (
        HTTP,
        HANDSHAKE,
        "slow",
        "expiring-sessions late-delete one-bad-gateway refuses-large confirms-cancel no-resumption",
    ),
    (HTTP, HANDSHAKE, "none", "flaky-gateway"),
    (HTTP, STATELESS, "route", "gateway needs-roots open-greeting refuses-origins"),
]


@pytest.mark.parametrize("case", LEGAL, ids=lambda case: case[3].partition(" ")[0])
def test_a_legal_server_passes(case, records):
    record = records[case].result()
    said = "\n".join(f"{finding.rule}: {finding.message}" for finding in record.findings)
    warnings = sorted(rule for switch in case[3].split() for rule in WARNINGS_OF.get(switch, []))
    assert (record.exit_status, named(record)) == (0, warnings), said


_NOT_ON_THESE_TWINS = {
    # Only the fault itself gives rise to these probes.
    "tools/list, which was not declared",
    "reading broken://gone",
    "a second call of 'slow' with progress",
    "a call of 'slow' with an optional argument",
    # Its twin needs an issuer, and is in test_check_tokens.py.
    "a request in a session, with no token",
}


def test_each_probe_that_finds_a_fault_has_passed_a_legal_twin(records):
    """The twin is the same server without the switch, or with the nearest legal one."""
    legal = [records[case].result() for case in HEALTHY + LEGAL]
    passed = {step.title for record in legal for case in record.cases for step in case.steps if not step.rules}
    faulty = [finding for case in CASES for finding in records[case].result().findings]
    untried = {each.title for each in faulty if each.title and each.title not in passed}
    assert untried <= _NOT_ON_THESE_TWINS


@pytest.mark.parametrize(
    ("switches", "status"),
    [("static-token", 3), ("own-issuer", 3), ("metadata-wrong-host", 1)],
)
def test_without_its_token_only_a_broken_oauth_server_fails(switches, status):
    with broken(HTTP, switches) as target:
        assert examine(target).exit_status == status


def test_oauths_musts_do_not_bind_a_server_with_a_static_token():
    record = run("sse", HANDSHAKE, "none", "static-token any-token")
    assert (record.exit_status, named(record)) == (0, ["bad-token-accepted", "login-undiscoverable"])


def test_a_revision_that_is_checked_only_at_first_warns_and_one_that_never_is_fails():
    for switch, level in (("checks-revision-once", "warn"), ("stateless-any-revision", "fail")):
        findings = run("stdio", STATELESS, "none", switch).findings
        assert [(each.rule, each.level) for each in findings] == [("meta-unchecked", level)]


ANSWERS_WITH_A_NUMBER = """
import contextlib, json, sys
greeting = {"protocolVersion": "2025-11-25", "capabilities": {"prompts": {}}, "serverInfo": {"name": "", "version": ""}}
prompts = {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]}
for line in sys.stdin.buffer:
    with contextlib.suppress(Exception):
        request = json.loads(line)
        result = {"initialize": greeting, "prompts/list": prompts, "prompts/get": 5}.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def test_a_prompt_whose_result_is_a_number_is_a_finding_and_ends_no_check(tmp_path):
    (server := tmp_path / "server.py").write_text(ANSWERS_WITH_A_NUMBER)
    assert "envelope" in named(examine(str(server), revisions=[HANDSHAKE]))
