"""The switches of tests/servers/crooked, with the finding that each must draw."""

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
_H, _S, _BOTH = [HANDSHAKE], [STATELESS], [HANDSHAKE, STATELESS]

# By the tools that may be called: the switches, their eras, and the rule with its level. No rule means a legal twin.
CASES = {
    "build": [
        ("", _BOTH, ""),
        ("quick-tasks", _BOTH, ""),
        ("cancelled-deleted", _BOTH, ""),
        ("cancel-is-late", _S, ""),
        ("numbered-tasks", _H, ""),  # each session's own
        ("epoch-times", _BOTH, "task-fields fail"),
        ("result-not-inlined", _S, "task-fields fail"),
        ("cancelled-completes", _BOTH, "task-status fail"),
        ("result-at-once", _H, "task-result fail"),
        ("result-once", _H, "task-result fail"),
        ("task-ignored", _H, "task-result fail"),
        ("result-unnamed", _H, "task-unnamed fail"),
        ("unknown-task-internal", _H, "task-error fail"),
        ("unknown-task-internal", _S, "task-error fail, task-error warn"),
        ("cancels-ended", _H, "task-error fail"),
        ("extension-unchecked", _S, "task-error fail"),
        ("update-any-task", _S, "task-error warn"),
        ("plain-call-served", _H, "task-needed fail"),
        ("plain-call-tool-error", _H, "task-needed warn"),
        ("task-forgotten", _BOTH, "task-lost fail"),
        ("tasks-unlisted", _H, "task-lost fail"),
        ("related-wins", _H, "task-lost warn"),
        ("cancel-refused", _BOTH, "task-cancel fail"),
        ("cancel-is-late", _H, "task-cancel fail"),
        ("cancel-describes", _S, "task-cancel fail"),
        ("tasks-of-all", _H, "task-shared warn"),
        ("numbered-tasks", _S, "guessable-task fail"),
        ("numbered-tasks tasks-of-all", _H, "guessable-task fail, task-shared warn"),
    ],
    "chart": [
        ("views-for-hosts", _BOTH, ""),
        ("views-for-hosts view-missing", _BOTH, "app-view-missing fail"),
        ("view-on-the-web", _H, "app-view fail"),
        ("plain-html-view", _H, "app-view fail"),
        ("view-is-an-error", _H, "app-view fail"),
        ("visibility-is-text", _H, "app-declaration fail"),
        ("old-view-key", _H, "app-declaration warn"),
        ("policy-on-tool", _H, "app-declaration warn"),
        ("no-policy", _H, "app-blocked warn"),
        ("chart-without-text", _H, "app-without-text fail"),
    ],
    "greet,wipe,summarize": [
        ("decline-is-error", _BOTH, ""),
        ("cancel-is-internal", _BOTH, "answer-mishandled warn"),
        ("decline-has-no-content", _BOTH, "answer-mishandled warn"),
        ("expects-text", _BOTH, "answer-mishandled warn"),
        ("wipes-anyway", _BOTH, "refusal-ignored warn"),
    ],
    "greet": [
        ("insists", _H, ""),
        ("error-answer-hangs", _H, "no-reply fail"),
        ("decline-hangs", _H, "no-reply fail"),
        ("hangs-or-works-long", _H, "tool-timeout warn"),
        ("asks-everyone", _H, "wrong-client fail"),
        ("questions-of-all", _H, "wrong-client fail"),
        ("capabilities-of-last", _H, "state-shared warn"),
    ],
    "summarize": [("hangs-or-works-long", _H, "tool-timeout warn")],
    "wait": [("", _H, ""), ("cancels-for-all", _H, "wrong-client fail")],
    "add_note,list_notes,increment,get_count,set_project,get_project,enable_extra,link": [
        ("", _BOTH, ""),
        ("logs-to-all", _H, "state-shared warn"),
        ("logs-to-last", _H, "state-shared warn"),
        ("extra-for-all", _H, "state-shared warn"),
        ("level-of-all", _H, "state-shared warn"),
        ("unsubscribes-all", _H, "state-shared warn"),
        ("project-of-all", _H, "state-shared warn"),
        ("read-only-stores", _BOTH, "annotation-untrue warn"),
        ("read-only-counts", _H, "annotation-untrue warn"),
        ("no-updates", _H, "update-unsent warn"),
        ("silent-change", _H, "list-unstable warn"),
        ("dead-link", _H, "listed-unusable warn"),
    ],
    "none": [("wrong-size", _H, "resource-mismatch warn")],
}

# The modules of wirelab.check.probes whose rules are tried on this server, and not on services/broken.
PROBE_MODULES = ("answers", "apps", "declarations", "issuer_metadata", "other_clients", "task_isolation", "tasks")
# Likewise of wirelab.protocol.rules, whose rules are tried on transcripts.
RULE_MODULES = ("leaks", "tasks", "usability")
