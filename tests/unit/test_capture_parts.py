"""A capture that takes a part of a text, or changes a value's type."""

import pytest

from tests.support.cli import wirelab
from tests.support.labs import assert_passed, play, puppet, write_lab, write_scenario

pytestmark = pytest.mark.usefixtures("empty_folder")

SAY = "{call: say, with: {result: {content: [{type: text, text: 'Made #042 as T-7.'}]}}, capture: {got: %s}}"


@pytest.mark.parametrize(
    ("capture", "value"),
    [
        (r"{path: $.text, pattern: 'as ([\w-]+)'}", "T-7"),
        (r"{path: $.text, pattern: '#(\d+)'}", "'042'"),
        (r"{path: $.text, pattern: '#(\d+)', type: integer}", "42"),
    ],
)
def test_the_part_is_captured_with_its_type(capture, value):
    write_lab(mine=puppet())
    steps = f"""
        - {SAY % capture}
        - call: say
          with: {{result: {{content: [{{type: text, text: Done}}], structuredContent: {{got: "${{got}}"}}}}}}
          expect: {{$.json.got: {value}}}
    """
    assert_passed(play(steps))


@pytest.mark.parametrize("capture", ["{path: $.text, pattern: 'id (.+)'}", "{path: $.text, type: integer}"])
def test_a_part_that_is_not_there_fails_the_step(capture):
    write_lab(mine=puppet())
    report = play(f"- {SAY % capture}")
    assert (report["exit_status"], "Made #042" in report["console"]) == (1, True)


@pytest.mark.parametrize(
    ("capture", "cause"),
    [
        ("{path: $.text, pattern: '('}", "not a valid regular expression"),
        ("{path: $.text, pattern: 'Made'}", "needs one group"),
        ("{path: $.text, patern: '(.)'}", "Did you mean 'pattern'?"),
        ("{pattern: '(.)'}", "path"),
        ("{path: $.text, type: float}", "integer"),
    ],
)
def test_a_wrong_capture_is_refused_with_its_line(capture, cause):
    ran = wirelab("validate", write_scenario(f"- {SAY % capture}"))
    assert (ran.status, "flow.mcp.yaml:4" in ran.err, cause in ran.err) == (2, True, True), ran.err
