"""setup, teardown, use, each, until, golden and the forms of variables."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import wait_until
from tests.support.cli import golden, wirelab
from tests.support.labs import assert_passed, play, puppet, rules, write_lab, write_scenario
from tests.support.projects import run_pytest
from tests.support.shop import ONE_CASE, journal, shop
from wirelab._util import limits


@pytest.fixture(autouse=True)
def lab(empty_folder):
    write_lab(mine=shop())
    Path("scenarios").mkdir()


def write(name, text):
    Path("scenarios", name).write_text(text, encoding="utf-8")


def note(what, more=""):
    return f'{{call: note, with: {{what: "{what}"}}{more and ", "}{more}}}'


AROUND = f"setup: [{note('made', 'capture: {id: $.json.noted}')}]\nteardown: [{note('removed ${id}')}]"


@pytest.mark.parametrize(("step", "status"), [("job", 0), ("job, expect: {$.json.done: 1}", 1), ("die", 1)])
def test_the_teardown_runs_whatever_happened(step, status):
    assert play(f"- {{call: {step}}}", *ONE_CASE, head=AROUND)["exit_status"] == status
    assert journal() == ["made", "removed made"]


def test_a_teardown_goes_on_after_a_failure_and_skips_what_was_never_captured():
    head = (
        f"setup: [{{call: job, outcome: error}}]\nteardown: [{note('${id}')}, {{call: job, absent: $}}, {note('last')}]"
    )
    report = play(f"- {note('main', 'capture: {id: $.text}')}", *ONE_CASE, head=head)
    assert [finding["title"] for finding in report["findings"]] == ["setup: call job", "teardown: call job"]
    assert journal() == ["last"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
@pytest.mark.parametrize("step", ["sleep: 600", "{call: note, with: {what: stuck, wait: 600}}"])
def test_the_teardown_runs_after_ctrl_c(step):
    path = write_scenario(f"- {note('began')}\n- {step}\n- {note('never')}", AROUND)
    with subprocess.Popen([sys.executable, "-m", "wirelab", "run", path], stderr=subprocess.PIPE, text=True) as run:
        wait_until(lambda: journal().count("stuck" if "stuck" in step else "began") == 2)
        run.send_signal(signal.SIGINT)
        assert "Running the teardown of 2 cases" in run.communicate()[1]
    assert (run.returncode, journal().count("removed made"), journal().count("never")) == (130, 2, 0)


def test_a_used_file_has_its_own_variables_and_leaves_its_captures():
    write("inner.yaml", f"steps: [{note('${greeting} ${name}', 'capture: {said: $.json.noted}')}]")
    write("outer.yaml", "vars: {greeting: hello}\nsteps: [use: inner.yaml]")
    steps = f"""
        - {{use: outer.yaml, each: [who: Ada, who: Bo], with: {{name: "${{who}}"}}}}
        - {{use: outer.yaml, with: {{greeting: "${{said}}, bye"}}}}
        - {note("${name}")}
    """
    assert_passed(play(steps, *ONE_CASE, head="vars: {name: me}"))
    assert journal() == ["hello Ada", "hello Bo", "hello Bo, bye me", "me"]


def test_a_failure_shows_the_used_file_and_the_row():
    write("people.csv", "name;zip\nAda;0123\n\nBo;4567\n")
    write("check.yaml", 'steps:\n  - call: echo\n    with: {zip: "${zip}"}\n    expect: {$.json.zip: "0123"}')
    report = play("- use: check.yaml", *ONE_CASE, head="each: people.csv")
    golden("runs/row-and-use", report["console"])
    assert (
        wirelab(*report["cases"][1]["rerun"].split()[1:], "--json", "-")
        .json["cases"][0]["id"]
        .startswith("flow (row 2)")
    )


def test_rows_vars_and_the_two_forms_of_variable(monkeypatch):
    monkeypatch.setenv("SET", "set")
    write("rows.json", '[{"user": {"tags": ["a", "b"]}}]')
    head = """
each: [{who: "${first}"}]
vars: {first: Ada, mail: "${who}@example.com"}"""
    step = note("${mail} ${user.tags[1]} ${user.tags.0} ${env.SET:-no} ${env.UNSET_:-a.b}", "each: rows.json")
    assert_passed(play(f"- {step}", *ONE_CASE, head=head))
    assert journal() == ["Ada@example.com b a set a.b"]


def test_faulty_files_are_refused_with_both_places(monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 1000)
    write("a.yaml", "steps:\n  - use: b.yaml")
    write("b.yaml", "steps:\n  - use: a.yaml")
    write("needs.yaml", 'steps:\n  - call: "${tool}"')
    write("short.csv", "a,b\n1,2\n3\n")
    write("uneven.yaml", "- {a: {b: 1}, c: 1}\n- {a: {}}")
    for number in range(20):
        write(f"bomb{number}.yaml", f"steps: [use: bomb{number + 1}.yaml, use: bomb{number + 1}.yaml]")
    write("bomb20.yaml", "steps: [sleep: 0]")
    faulty = [
        "use: a.yaml",
        "use: need.yaml",
        "use: needs.yaml",
        "use: bomb0.yaml",
        "{use: needs.yaml, expect: {}}",
        "{call: echo, each: short.csv}",
        '{call: "${c}", each: uneven.yaml}',
        '{call: "${a.b}", each: uneven.yaml}',
        "{call: echo, until: 1, parallel: 2}",
        "{call: echo, golden: lab.yaml}",
    ]
    refusals = [wirelab("run", write_scenario(f"- {step}")) for step in faulty]
    assert {ran.status for ran in refusals} == {2}
    golden("errors/used-files", "\n".join(ran.err for ran in refusals))


def test_until_repeats_a_step_until_it_holds():
    assert rules(play("- {call: job, expect: {$.json.done: true}}", *ONE_CASE)) == ["expect"]
    assert_passed(play("- {call: job, until: 60, expect: {$.json.done: true}}", *ONE_CASE))
    assert "still so after 0.2 s" in play("- {call: job, until: 0.2, expect: {$.json.done: 3}}", *ONE_CASE)["console"]


def test_may_refuse_ends_the_scenario_as_passed():
    refusal = "{call: say, with: {error: {code: -32602, message: m}}, may_refuse: true, expect: {$.text: x}}"
    assert_passed(play(f"- {note('kept', 'may_refuse: true')}\n- {refusal}\n- {note('never')}", *ONE_CASE, head=AROUND))
    assert journal() == ["made", "kept", "removed made"]


INVOICE = """
    - {call: create, with: {title: t}, capture: {id: $.json.id}}
    - {call: invoice, with: {customer: "${id} of ${run.id}"}, golden: invoice.json, volatile: [$.json.id, $.json.at]}
"""


def test_a_golden_file_is_written_once_and_then_holds():
    assert "does not exist; `wirelab run --update`" in play(INVOICE, *ONE_CASE)["console"]
    assert play(INVOICE, "--update")["notes"] == ["Wrote 1 golden file: scenarios/invoice.json."]
    written = Path("scenarios/invoice.json").read_text()
    assert json.loads(written)["json"]["total"] == 5
    assert_passed(play(INVOICE, "--protocol", "all"))
    assert_passed(play(INVOICE, "--update"))
    assert Path("scenarios/invoice.json").read_text() == written
    for bug, path in [("total", "$.json.total"), ("no-id", "$.json.id"), ("null-time", "$.json.at")]:
        [finding] = play(INVOICE, *ONE_CASE, "-e", f"BUG={bug}")["findings"]
        assert (finding["rule"], finding["message"].partition(":")[0]) == ("golden", path)


ORDER = "- {call: setting, capture: {%s}, golden: order.json}\n- {call: setting, golden: again.json}"


@pytest.mark.parametrize("capture", ["order: $.json", "order: $.json.id"])
@pytest.mark.parametrize(
    ("change", "status"), [({"id": 2}, 0), ({"status": "refunded"}, 1), ({"id": 2, "quantity": 2}, 1)]
)
def test_a_capture_frees_only_the_id_in_a_golden_file(capture, change, status):
    order = {"id": 1, "quantity": 1, "status": "paid"}
    write_lab(mine=puppet(ANSWER=json.dumps(order)))
    assert_passed(play(ORDER % capture, *ONE_CASE, "--update"))
    write_lab(mine=puppet(ANSWER=json.dumps(order | change)))
    assert play(ORDER % capture, *ONE_CASE)["exit_status"] == status


@pytest.mark.parametrize(
    ("first", "last", "told"), [(0, 12, "gained [0] 0; "), (0, 11, "gained [0] 0, lost [11] 12; ")]
)
def test_a_golden_list_that_shifts_is_one_finding(first, last, told):
    write_lab(mine=puppet(ANSWER=json.dumps([*range(1, 13)])))
    play("- {call: setting, golden: list.json}", *ONE_CASE, "--update")
    write_lab(mine=puppet(ANSWER=json.dumps([*range(first, last + 1)])))
    [finding] = play("- {call: setting, golden: list.json}", *ONE_CASE)["findings"]
    assert finding["message"].startswith(f"$.json: wanted 12 items, got {last + 1} items; {told}")


def test_a_golden_file_that_names_a_variable_still_holds(monkeypatch):
    monkeypatch.setenv("ANSWER", "production")
    write_lab(mine=puppet())
    play("- {call: setting, golden: stage.json}", *ONE_CASE, "--update")
    path = Path("scenarios/stage.json")
    path.write_text(path.read_text().replace("production", "${env.ANSWER}"))
    assert_passed(play("- {call: setting, golden: stage.json}", *ONE_CASE))


def test_update_does_not_pass_what_cannot_hold():
    assert "belongs in `volatile`" in play("- {call: invoice, golden: a.json}", "--update")["console"]
    assert rules(play("- {call: job, golden: b.json, volatile: $.json.id}", "--update", *ONE_CASE)) == ["golden"]
    write("package.json", '{"name": "mine"}')
    assert rules(play("- {call: job, golden: package.json}", "--update", *ONE_CASE)) == ["golden-file"]
    assert Path("scenarios/package.json").read_text() == '{"name": "mine"}'
    write("merged.json", '{\n<<<<<<< HEAD\n"format": 1}')
    assert "line 2 is not valid JSON" in play("- {call: job, golden: merged.json}", *ONE_CASE)["console"]


def test_a_golden_file_gets_no_secret_and_stays_in_its_folder(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2hunter2")
    step = '- {call: echo, with: {a: "${env.API_TOKEN}"}, each: [name: ../up], golden: "${name}.json"}'
    assert_passed(play(step, "--update"))
    [path] = Path("scenarios").glob("*.json")
    assert json.loads(path.read_text())["json"] == {"a": "${env.API_TOKEN}"}
    assert_passed(play(step))


def test_pytest_has_an_item_for_each_row_and_updates():
    write_scenario('- {call: echo, with: {n: "${n}"}, golden: "${n}.json"}', f"each: [n: 1, n: 2]\n{AROUND}")
    assert "4 failed" in run_pytest("scenarios").out
    assert "6 passed" in run_pytest("scenarios", "--wirelab-update").out
    assert run_pytest("scenarios", "--wirelab-protocol=2025-11-25").status == 0
    assert journal().count("removed made") == 10
