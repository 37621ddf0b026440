"""A short load on each transport's container."""

from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.labs import verdicts, write_scenario

STEPS = """
- call: create_ticket
  with: {title: "Load ${run.id}", priority: 2}
  expect: {$.json.title: "Load ${run.id}"}
"""
COUNT = (
    "import sqlite3; print(sqlite3.connect('/data/helpdesk.db').execute('select count(*) from tickets').fetchone()[0])"
)


def test_every_call_that_is_reported_reached_the_server(compose_lab, empty_folder):
    stack = compose_lab("helpdesk-sse", "helpdesk-http")

    def tickets():
        return int(stack.exec_in_container(["python", "-c", COUNT], "helpdesk-http")[0])

    before = tickets()
    aim = ["--lab", ROOT / "lab.yaml", "--target", "helpdesk", "--protocol", "2025-11-25"]
    ran = wirelab("load", write_scenario(STEPS), *aim, "--users", 2, "--duration", 1, "--json", "-")
    cases = ran.json["cases"]
    assert verdicts(ran.json) == {f"{one},2025-11-25": "passed" for one in ("stdio", "sse", "streamable-http")}, ran.err
    assert all(case["calls"] >= 2 and case["failures"] == 0 for case in cases)
    # The three share one database.
    assert tickets() - before == sum(case["calls"] for case in cases)
    assert all(case["server"]["cpu_ms_per_call"] > 0 and case["server"]["peak_memory_mib"] > 10 for case in cases)
