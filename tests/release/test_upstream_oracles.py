"""What `fuzz` finds between a server and its API, with no test written. The same server without the bugs passes."""

import json
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.cli import wirelab

pytestmark = pytest.mark.usefixtures("empty_folder")
COMMAND = shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/tracker.py")])

# The bugs of one search, each with the tool and the rule of its finding. They do not hide each other.
SEARCHES = {
    "failures": {
        "empty-on-error": ("list_tasks", "upstream-error-hidden"),
        "write-error-ignored": ("add_comment", "upstream-error-hidden"),
        "new-key-each-try": ("offer_bounty", "upstream-write-repeated"),
        "retries-posts": ("create_task", "upstream-write-repeated"),
        "caches-errors": ("get_task", "upstream-no-recovery"),
    },
    "client": {
        "key-in-error": ("all_titles", "secret-leaked"),
        "endless-retries": ("all_titles", "upstream-endless-wait"),
        "ignores-retry-after": ("all_titles", "upstream-early-retry"),
        "key-in-log": ("all_titles", "upstream-secret-exposed"),
        "latin-1": ("all_titles", "upstream-data-damaged"),
        "first-page-only": ("all_titles", "upstream-pages-lost"),
    },
    "answers": {
        "null-notes": ("list_tasks", "upstream-answer-refused"),
        "zero-points": ("list_tasks", "upstream-data-damaged"),
        "hides-cursor": ("list_tasks", "upstream-pages-lost"),
        "raw-query": ("list_tasks", "upstream-injection"),
        "drops-false": ("list_tasks", "upstream-argument-lost"),
        "bytes-as-text": ("get_attachment", "upstream-data-damaged"),
        "raw-id": ("get_attachment", "upstream-injection"),
        "wrong-path": ("list_comments", "upstream-invalid-request"),
    },
    "arguments": {
        "drops-notes": ("create_task", "upstream-argument-lost"),
        "drops-offset": ("update_task", "upstream-argument-lost"),
        "truncates-cents": ("offer_bounty", "upstream-argument-lost"),
        "ignores-dry-run": ("offer_bounty", "upstream-write-without-consent"),
        "accept-is-yes": ("delete_task", "upstream-write-without-consent"),
    },
    "updates": {
        "drops-null": ("update_task", "upstream-argument-lost"),
        "vague-error": ("update_task", "upstream-reason-lost"),
        "half-done": ("create_task", "upstream-error-hidden"),
        "keeps-notes": ("create_task", "upstream-value-invented"),
        "unflagged-error": ("add_comment", "upstream-error-hidden"),
        "one-key-for-all": ("offer_bounty", "upstream-write-repeated"),
    },
    "bodies": {
        "wipes-notes": ("update_task", "upstream-value-invented"),
        "ignores-ok": ("create_task", "upstream-error-hidden"),
        "query-in-body": ("create_task", "upstream-invalid-request"),
        "ascii-body": ("create_task", "upstream-argument-lost"),
    },
    "spellings": {
        "joins-tags": ("list_tasks", "upstream-argument-lost"),
        "python-flags": ("list_tasks", "upstream-invalid-request"),
        "misreads-owner": ("list_tasks", "upstream-data-damaged"),
        "keeps-token": ("list_tasks", "upstream-no-recovery"),
    },
    "lists": {
        "filters-first-page": ("all_titles", "upstream-pages-lost"),
        "endless-pages": ("all_titles", "upstream-endless-wait"),
        "cuts-list": ("list_comments", "upstream-pages-lost"),
        "inverts-done": ("list_tasks", "upstream-argument-lost"),
        "relabels-time": ("list_tasks", "upstream-data-damaged"),
        "whole-person": ("get_owner", "upstream-secret-exposed"),
    },
    "reads": {
        "last-page-only": ("all_titles", "upstream-pages-lost"),
        "misnamed-search": ("all_titles", "upstream-argument-lost"),
        "key-follows-redirect": ("all_titles", "upstream-secret-exposed"),
        "retries-refusals": ("all_titles", "upstream-early-retry"),
        "strict-answers": ("get_task", "upstream-answer-refused"),
        "cuts-notes": ("get_task", "upstream-data-damaged"),
    },
}


def write_lab(over_http=False, logs_in=False, api=None):
    env = {"API": "${helpers.api.url}"} | ({"LOGS_IN": "yes"} if logs_in else {})
    server = {"stdio": {"command": COMMAND, "env": env}}
    if over_http:
        listening = {"command": f"{COMMAND} ${{port}}", "url": "http://127.0.0.1:${port}/mcp", "env": env}
        server = {"streamable-http": listening, "identity": "ann"}
    lab = {
        "helpers": {"api": api or {"stub": True, "openapi": str(ROOT / "tests/servers/tracker.openapi.yaml")}},
        "identities": {name: {"token": f"token-of-{name}", "tenant": f"{name}'s"} for name in ("ann", "bob")},
        "servers": {"mine": server},
    }
    Path("lab.yaml").write_text(json.dumps(lab))


def search(bugs, tools, *flags):
    planted = ("--env", f"BUGS={','.join(bugs)}")
    return wirelab(
        "fuzz", "mine", "--tools", tools, "--seed", 1, "--save", "found", "--json", "-", *planted, *flags
    ).json


def assert_scenarios_show_the_bugs(findings, bugs):
    paths = [finding["scenario"] for finding in findings if finding["level"] == "fail"]
    for planted, verdict in ((",".join(bugs), "failed"), ("none", "passed")):
        ran = wirelab("run", *paths, "--env", f"BUGS={planted}", "--protocol", "2025-11-25", "--json", "-")
        assert [case["verdict"] for case in ran.json["cases"]] == [verdict] * len(paths), ran.err


@pytest.mark.parametrize("name", SEARCHES)
def test_each_bug_is_found_and_saved_as_a_scenario_that_passes_once_it_is_mended(name):
    bugs = SEARCHES[name]
    write_lab(logs_in="keeps-token" in bugs)
    report = search(bugs, ",".join({tool for tool, _ in bugs.values()}))
    findings = [finding for finding in report["findings"] if (finding["subject"], finding["rule"]) in bugs.values()]
    assert {(finding["subject"], finding["rule"]) for finding in findings} == set(bugs.values())
    assert_scenarios_show_the_bugs(findings, bugs)


@pytest.mark.parametrize(
    ("bugs", "said"),
    [
        (["no-timeout"], {"gets no answer"}),
        (["no-timeout-for-body", "obeys-any-pause"], {"gets half of its answer", "gets 429 with Retry-After: 3600"}),
    ],
)
def test_a_wait_with_no_end_is_a_warning_if_it_was_not_waited_out(bugs, said):
    write_lab()
    report = search(bugs, "all_titles,get_attachment", "--timeout", 3)
    waits = [finding for finding in report["findings"] if finding["rule"] == "upstream-endless-wait"]
    assert {(wait["level"], wait["message"][wait["message"].index("gets ") :]) for wait in waits} == {
        ("warn", words) for words in said
    }


# Each is known by its words, as several share a tool and a rule.
WORDED_SEARCHES = {
    "values": {
        "mislabels-zone": ("describe_plan", "warn", "gives 16:47 UTC"),
        "zero-in-words": ("describe_plan", "warn", "does not give 0 for Seats"),
        "wrong-scale": ("describe_plan", "warn", "the API counts 1000 to the unit"),
        "hides-more": ("list_tasks", "warn", "whether or not GET /tasks has a further page"),
        "null-as-text": ("all_titles", "fail", "is given null as text"),
        "two-qualifiers": ("find_task", "warn", "as an example of text"),
        "unknown-choice": ("find_task", "warn", '"largest" as'),
    },
    "writes": {
        "unturned-rank": ("create_task", "warn", "sends the rank 4 as 4"),
        "drops-pin": ("add_comment", "warn", "the same for true and false as pin"),
        "invites-retry": ("add_comment", "warn", "invites a second write"),
        "skips-asking": ("delete_task", "fail", "the client cannot ask"),
        "takes-no-id": ("update_task", "warn", "the whole collection"),
        "blank-matches-all": ("finish_matching", "warn", "takes an empty text to match anything"),
        "ignores-failed": ("finish_matching", "warn", "an item in failed"),
    },
    "records": {
        "wrong-key": ("list_tasks", "warn", "gives 0 of the 2 records"),
        "posts-twice": ("create_task", "fail", "makes two records"),
    },
    "errors": {
        "echoes-key": ("get_task", "warn", "the API's whole error"),
        "drops-the-wait": ("get_task", "warn", "neither waits nor says"),
        "expects-envelope": ("list_comments", "fail", "list indices"),
        "raw-id": ("list_comments", "fail", "leaves its place in the path"),  # though no call of it works
    },
}


@pytest.mark.parametrize("name", WORDED_SEARCHES)
def test_each_bug_is_named_and_what_is_only_guessed_is_a_warning(name):
    bugs = WORDED_SEARCHES[name]
    write_lab()
    findings = search(bugs, ",".join({tool for tool, _, _ in bugs.values()}))["findings"]
    for tool, level, words in bugs.values():
        shown = [it for it in findings if words in it["message"] and tool in f"{it['subject']} {it['details']}"]
        assert [it["level"] for it in shown] == [level], (words, [it["message"] for it in findings])
    assert "secret-leaked" not in {finding["rule"] for finding in findings}
    if any(level == "fail" for _, level, _ in bugs.values()):
        assert_scenarios_show_the_bugs(findings, bugs)


class StrictApi(BaseHTTPRequestHandler):
    """Takes each title once, and gives its files as PDF that happens to be all text."""

    def do_POST(self):
        if "/announce" in self.path:
            return self.reply(200, "application/json", '{"ok": true}')
        task = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_new = task.get("title") not in self.server.titles
        self.server.titles.add(task.get("title"))
        task = {"id": f"task-{len(self.server.titles)}", "points": 1, **task}
        return self.reply(
            201 if is_new else 409, "application/json", json.dumps(task if is_new else {"error": "taken"})
        )

    def do_GET(self):
        self.reply(200, "application/pdf", "%PDF-1.4 and no more")

    def reply(self, status, kind, text):
        self.send_response_only(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", len(text))
        self.send_header("content-disposition", "inline")
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.mark.parametrize(
    ("bugs", "failures"),
    [([], set()), (["retries-posts", "bytes-as-text"], {"upstream-write-repeated", "upstream-data-damaged"})],
)
def test_an_api_that_refuses_a_second_write_and_gives_one_kind_of_file(bugs, failures):
    with ThreadingHTTPServer(("127.0.0.1", 0), StrictApi) as api:
        api.titles = set()
        threading.Thread(target=api.serve_forever, daemon=True).start()
        write_lab(api={"url": f"http://127.0.0.1:{api.server_port}", "disposable": True})
        findings = search(bugs, "create_task,get_attachment", "--env", "ONLY_PDF=yes")["findings"]
        api.shutdown()
    assert {finding["rule"] for finding in findings if finding["level"] == "fail"} == failures
    assert "upstream-answer-refused" not in {finding["rule"] for finding in findings}


def test_leaks_between_tenants_are_found():
    write_lab(over_http=True)
    bugs = {"cache-for-all": "shows 'bob' what", "shared-key": "at once", "no-token-needed": "shows a caller with no"}
    report = search(bugs, "create_task,get_task,get_owner")
    leaks = [finding for finding in report["findings"] if finding["rule"] == "tenant-leak"]
    assert_scenarios_show_the_bugs([next(it for it in leaks if said in it["message"]) for said in bugs.values()], bugs)


def test_legal_ways_that_look_like_bugs_do_not_fail():
    write_lab()
    report = search([], "create_task,update_task,all_titles", "--env", "HABITS=yes")
    assert [finding["message"] for finding in report["findings"] if finding["level"] == "fail"] == []
    assert report["exit_status"] == 0


def test_a_tool_that_sends_any_request_may_be_given_a_query():
    write_lab()
    findings = search([], "any_request,task_at", "--env", "LOOKALIKES=yes")["findings"]
    injected = [it for it in findings if it["rule"] == "upstream-injection"]
    assert {it["subject"] for it in injected} == {"task_at"}
    assert "any_request" not in str([it["details"] for it in injected])


def test_a_text_that_is_not_there_to_replace_and_a_flag_from_two_requests_are_no_faults():
    write_lab()
    findings = search([], "replace_in_title,get_progress", "--env", "LOOKALIKES=yes")["findings"]
    assert [it["message"] for it in findings if it["level"] == "fail" or "nowhere" in it["message"]] == []


def test_a_list_that_is_named_for_its_filter_may_be_empty():
    write_lab()
    findings = search([], "list_done_tasks", "--env", "LOOKALIKES=yes")["findings"]
    assert [it["message"] for it in findings if "records of" in it["message"]] == []


def test_tools_that_share_a_faulty_path_are_one_finding():
    write_lab()
    findings = search(["raw-id"], "get_task,get_attachment,list_comments")["findings"]
    [injected] = [it for it in findings if it["rule"] == "upstream-injection"]
    assert "list_comments" in f"{injected['subject']} {injected['details']}"


def test_a_record_that_the_stub_makes_up_is_not_blamed_on_the_read():
    write_lab()
    assert search([], "all_titles,get_task")["findings"] == []


def test_a_server_that_does_the_right_thing_gets_no_finding():
    write_lab(over_http=True, logs_in=True)
    report = search([], "all")
    assert (report["exit_status"], report["findings"]) == (0, [])
    assert all(tool["succeeded"] for tool in report["tools"])
