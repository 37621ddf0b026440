"""Asks a tool that takes SQL what has one right answer, and gives other tools a table whose name needs quotes."""

from collections.abc import Callable, Iterator
from typing import Any

from wirelab._util.source import Where
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_has
from wirelab.explore.explorer import Explorer
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import RUN_MARK, Step, example_of, put, with_setup
from wirelab.oracles import error_texts, languages, rules
from wirelab.oracles.agreement import compared
from wirelab.oracles.records import item_change, structure_of
from wirelab.oracles.registry import experiment
from wirelab.values.paths import leaves

# The answers are sums, so that a result which repeats the query does not have them.
_CONTROL, _ITS_ANSWER = "SELECT 4700 + 11 AS v", "4711"
_QUESTIONS = (
    ("SELECT 9007199254740990 + 3 AS v", "9007199254740993", "a whole number above 2^53"),
    ("SELECT 4700 + 11 AS v, 1 AS v", _ITS_ANSWER, "the first of two columns with one name"),
    ("SELECT 4700 + 11 AS created_at, 1 AS last_update, 0 AS is_deleted", _ITS_ANSWER, "keywords inside names"),
)
_COLUMN = "shade"
_TABLE_ENDINGS = (" items", "-items", "Items")


def _places(explorer: Explorer, is_wanted: Callable[[Any], bool]) -> list[tuple[Step, Where]]:
    """One call of each tool that has such a value, and its place."""
    steps = (step for program in explorer.model.programs for step in program if step.operation.verb == "call")
    found = ((step, where) for step in steps for where, value in leaves(step.arguments) if is_wanted(value))
    return list({step.operation: (step, where) for step, where in found}.values())


def _saying(step: Step, where: Where, text: str) -> Step:
    return step.again(arguments=put(step.arguments, where, text))


@experiment(rank=-1)
def known_answers(explorer: Explorer) -> Iterator[Case]:
    for step, where in _places(explorer, languages.is_query):
        for query, answer, what in _QUESTIONS:
            control, asked = _saying(step, where, _CONTROL), _saying(step, where, query)
            yield Case(with_setup([control, asked]), asked, _answered(control, asked, answer, what), is_minimal=True)


def _answered(control: Step, asked: Step, answer: str, what: str) -> Callable[[Trace], Iterator[Problem]]:
    def judge(trace: Trace) -> Iterator[Problem]:
        if not (results := trace.of(control, asked)) or not results[0].shows(_ITS_ANSWER):
            return
        result, label = results[1], asked.operation.label
        if result.worked and not result.shows(answer):
            message = f"{label} loses {what}: {answer} is not in {show_json(result.text, 100)}"
            yield Problem(rules.READ_BACK, result, message, text_has(answer), what)
        elif result.refused and what == _QUESTIONS[-1][2]:  # a database may refuse the others
            message = f"{label} refuses a query with {what}: {one_line(result.text)}"
            yield Problem(rules.VALID_REFUSED, result, message, {}, "names")

    return judge


@experiment(rank=-1)
def quoted_tables(explorer: Explorer) -> Iterator[Case]:
    """A read that shows the columns of a plain table, given its name or not, shows those of any."""
    reads = [step for step in explorer.model.working.values() if not languages.is_sql_in(step.arguments)]
    for step, where in _places(explorer, languages.is_sql):
        plain = _saying(step, where, f"CREATE TABLE {RUN_MARK} ({_COLUMN} TEXT)")
        if step.operation.is_harmless or not explorer.play(with_setup([plain])).worked(plain):
            continue
        for read in (read for read in reads if read.operation.reads):
            for at in (at for at, value in leaves(example_of(read.arguments)) if isinstance(value, str)):
                control = _saying(read, at, RUN_MARK)
                shown = explorer.play(with_setup([plain, control])).get(control.key)
                for name in (RUN_MARK + ending for ending in _TABLE_ENDINGS if shown and shown.shows(_COLUMN)):
                    made = _saying(step, where, f'CREATE TABLE "{name}" ({_COLUMN} TEXT)')
                    yield _described(made, _saying(read, at, name), name.removeprefix(RUN_MARK))
        return


def _described(made: Step, read: Step, ending: str) -> Case:
    def judge(trace: Trace) -> Iterator[Problem]:
        result = trace.get(read.key)
        if not (trace.worked(made) and result) or result.shows(_COLUMN):
            return
        if result.worked or error_texts.is_a_syntax_error(result.text):  # else it refuses such names on purpose
            what = f"does not give the columns of a table whose name ends in {show_json(ending)}"
            message = f"{read.operation.label} {what}: {one_line(result.text, 120)}"
            yield Problem(rules.READ_BACK, result, message, text_has(_COLUMN), "table")

    return Case(with_setup([made, read]), read, judge, is_minimal=True)


@experiment(rank=-1)
def respelt_texts(explorer: Explorer) -> Iterator[Case]:
    """A query, or a range of cells, means the same however it is written."""
    seen = set()
    for program in explorer.model.programs:
        for index, step in enumerate(program):
            for where, text in leaves(step.arguments):
                is_a_read = languages.is_query(text) or (languages.is_cells(text) and not step.operation.writes)
                if is_a_read and (step.operation, text) not in seen:
                    seen.add((step.operation, text))
                    # The user's writes may not bear repeating, and what they made is there by now.
                    for other, what in languages.respellings(text):
                        yield compared(program[:index], step, [put(step.arguments, where, other)], _same_rows(what))


def _same_rows(what: str) -> Callable[[Result, Result], Iterator[Problem]]:
    def judge(usual: Result, other: Result) -> Iterator[Problem]:
        start = f"with {what}, {other.operation.label}"
        if other.worked and (change := item_change(usual, other)):
            is_sure = structure_of(other) is not None
            yield Problem(rules.ANSWERS_DIFFER, other, f"{start} {change[0]}", change[1], "text", is_observed=is_sure)
        elif other.refused and any(map(languages.is_query, usual.sent.values())):
            message = f"{start} refuses a query that it takes otherwise: {one_line(other.text)}"
            yield Problem(rules.VALID_REFUSED, other, message, {}, "spelling")

    return judge
