"""Holds a call's optional arguments to what they mean: left out, blank, at their default, alone and together."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations, product
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_is_not, text_lacks
from wirelab.explore.explorer import Explorer, wipes
from wirelab.explore.model import Model
from wirelab.explore.operations import Json
from wirelab.explore.reach import error_words, speaks_of
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step, example_of, marks_in, with_setup
from wirelab.oracles import rules
from wirelab.oracles.agreement import compared
from wirelab.oracles.records import change_between, item_change, items_in, names_a_dry_run, view_of
from wirelab.oracles.refusals import MALFORMED, WRONG_TYPE, rejection_in
from wirelab.oracles.registry import experiment
from wirelab.oracles.sdks import Said, read_error
from wirelab.protocol.wire.codec import dig
from wirelab.values.building import SCHEMA_ERRORS
from wirelab.values.paths import path_of
from wirelab.values.schemas import choices, types_of

_BLANKS: dict[str, Any] = {"null": None, "string": "", "array": [], "object": {}}
# A refusal with these words tells the caller what to change, so the author has thought of blanks.
_SPEAKS_OF_BLANKS = re.compile(r"""empty|blank|at least|too.?(small|short)|required|must|invalid|pars|''|""|``""", re.I)
_LABELLED_LINE = re.compile(r"^[ *-]*([A-Za-z][\w ]{0,20}): (.+)", re.M)
_MOST_CHOICES = 6


def _usual_calls(explorer: Explorer) -> list[Step]:
    """One call of each tool, the user's if there is one, as that is nearest to what callers send."""
    model = explorer.model
    steps = {step.operation: step for step in [*model.working.values(), *model.reach.examples]}.values()
    return [step for step in steps if step.operation.verb == "call" and explorer.is_quick(step) and not wipes(step)]


def _sent_with(explorer: Explorer, step: Step, more: Json) -> Result | None:
    return explorer.play(with_setup([step.with_arguments(step.arguments | more)])).get(step.key)


def _refused_with(step: Step, more: Json, control: Json, judge: Callable[[Result], Problem | None]) -> Case:
    """`judge` is asked if the call is refused with `more`. With `control` in their place it must find nothing."""
    varied, plain = (step.with_arguments(step.arguments | extra) for extra in (more, control))

    def judge_a_refusal(trace: Trace) -> Iterator[Problem]:
        if (result := trace.get(step.key)) and result.refused and (problem := judge(result)):
            yield problem

    return Case(with_setup([varied]), varied, judge_a_refusal, [plain])


@experiment(rank=-1)
def blank_options(explorer: Explorer) -> Iterator[Case]:
    """Many models fill in every argument, and send null, "" or [] for those that they have no use for."""
    for step in _usual_calls(explorer):
        blanks = _blanks_for(step)
        if not (blanks and (result := _sent_with(explorer, step, blanks)) and result.refused):
            continue
        if (usual := _sent_with(explorer, step, {})) and usual.worked:
            alone = (({name: it}, _sent_with(explorer, step, {name: it})) for name, it in blanks.items())
            fewest, refusal = next(((it, got) for it, got in alone if got and got.refused), (blanks, result))
            yield _refused_with(step, fewest, {}, partial(_blank_refused, fewest, error_words(refusal)))


def _blanks_for(step: Step) -> Json:
    operation, blanks = step.operation, Json()
    for name, schema in operation.properties.items():
        if name not in step.arguments and not dig(schema, "default"):
            kinds = types_of(schema, operation.schema) or ["string"]
            tried = ({name: blank} for kind, blank in _BLANKS.items() if kind in kinds)
            blanks |= next((it for it in tried if not operation.misfit(example_of(step.arguments) | it)), {})
    return blanks


def _blank_refused(blanks: Json, words: str, result: Result) -> Problem | None:
    """With other `words` than at first it lacks some set-up. A wrong type has an oracle of its own."""
    if error_words(result) != words or WRONG_TYPE.search(result.text):
        return None
    is_all_null = all(blank is None for blank in blanks.values())  # the schema has offered that in so many words
    if not is_all_null and (read_error(result.text).said is Said.BAD_ARGUMENT or _SPEAKS_OF_BLANKS.search(result.text)):
        return None
    what = f"works without {one_line(', '.join(blanks), 80)}, but not with {show_json(blanks, 80)}"
    message, keys = f"{result.operation.label} {what}: {one_line(result.text)}", text_is_not(result.text.strip())
    return Problem(rules.VALID_REFUSED, result, message, keys, "blank", root=words)


@experiment(rank=-1)
def options_together(explorer: Explorer) -> Iterator[Case]:
    """Two options that work alone are not sent on to an API that rejects the pair, unless the tool warns of that."""
    for step in _usual_calls(explorer):
        operation = step.operation
        built = explorer.model.builder(operation).arguments(operation.properties)
        more = {name: value for name, value in built.items() if name not in step.arguments}
        if len(more) < 2 or not _is_rejected(_sent_with(explorer, step, more)):
            continue
        taken: Json = {}
        for name, value in more.items():
            if not _is_rejected(_sent_with(explorer, step, taken | {name: value})):
                taken[name] = value
            elif (alone := _sent_with(explorer, step, {name: value})) and alone.worked:
                pairs = ({other: taken[other], name: value} for other in taken)
                pair = next((pair for pair in pairs if _is_rejected(_sent_with(explorer, step, pair))), None)
                if pair and not _warns_of(step, *pair):
                    yield _refused_with(step, pair, {name: value}, _pair_rejected(*pair))


def _is_rejected(result: Result | None) -> bool:
    return bool(result and rejection_in(result, MALFORMED))


def _warns_of(step: Step, first: str, second: str) -> bool:
    described = {name: str(dig(step.operation.properties[name], "description")) for name in (first, second)}
    whole = str(step.operation.entry.get("description"))
    is_in_whole = speaks_of(whole, first) and speaks_of(whole, second)
    return is_in_whole or speaks_of(described[first], second) or speaks_of(described[second], first)


def _pair_rejected(first: str, second: str) -> Callable[[Result], Problem | None]:
    def judge(result: Result) -> Problem | None:
        if not (rejection := rejection_in(result, MALFORMED)):
            return None
        what = f"takes '{one_line(first)}' and '{one_line(second)}' alone, but its API rejects the two together"
        message = f"{result.operation.label} {what}: {one_line(result.text)}"
        return Problem(rules.VALID_REFUSED, result, message, rejection.keys, f"{first} {second}")

    return judge


@experiment(rank=-1)
def dry_runs_without_consent(explorer: Explorer) -> Iterator[Case]:
    """A caller previews a change before it agrees to it, so a dry run needs no other flag to be true."""
    for step in explorer.model.working.values():
        dry_runs = [name for name in step.operation.properties if names_a_dry_run(name)]
        for dry_run, flag in product(dry_runs, [name for name, value in step.arguments.items() if value is True]):

            def judge(result: Result, flag: str = flag) -> Problem | None:
                message = f"{result.operation.label} refuses a dry run unless '{one_line(flag)}' is true"
                keys = text_is_not(result.text.strip())
                is_about_it = result.sent[flag] is False and speaks_of(result.text, flag)
                return Problem(rules.VALID_REFUSED, result, message, keys, "dry run") if is_about_it else None

            if flag != dry_run:
                yield _refused_with(step, {dry_run: True, flag: False}, {dry_run: True}, judge)


def _repeatable(explorer: Explorer) -> Iterator[Step]:
    """The working calls that say the same twice, and that store nothing."""
    model = explorer.model
    for step in model.working.values():
        stores = step.operation.writes and marks_in(step.arguments)
        if step.operation.properties and explorer.is_quick(step) and not (stores or model.waits(step.operation)):
            twin = step.again()
            results = explorer.play(with_setup([step, twin])).worked(step, twin)
            if results and view_of(results[0]) == view_of(results[1]):
                yield step


@experiment()
def options(explorer: Explorer) -> Iterator[Case]:
    """By now the server holds many things, so an option has something to make a difference to."""
    for step in _repeatable(explorer):
        for name in (name for name in step.operation.properties if name not in step.arguments):
            with suppress(*SCHEMA_ERRORS):  # `check` reports a schema that is wrong
                yield from _option_cases(explorer.model, step, name)


def _option_cases(model: Model, step: Step, name: str) -> Iterator[Case]:
    def given(*values: Any) -> list[Json]:
        return [step.arguments | {name: value} for value in values]

    root, schema = step.operation.schema, step.operation.properties[name]
    default, is_flag = dig(schema, "default"), "boolean" in types_of(schema, root)
    if default is not None:
        yield compared([], step, given(default), _default_applies(name))
    elif is_flag:
        yield compared([], step, given(True, False), _flag_counts(name))
    values = [True, False] if is_flag else [it for it in choices(schema, root) if it is not None][:_MOST_CHOICES]
    if values[1:]:
        yield compared(_one_of_each(model, name, values), step, given(*values), _filters(name))
    else:
        value = model.builder(step.operation).value(schema, (name,))
        yield compared([], step, given(value), _narrows(name))


def _narrows(name: str) -> Callable[[Result, Result], Iterator[Problem]]:
    def judge(usual: Result, given: Result) -> Iterator[Problem]:
        start, (where, items) = f"with '{one_line(name)}', {given.operation.label}", items_in(usual) or ((), [])
        is_a_field = bool(items) and all(isinstance(dig(item, name), str) for item in items)
        is_passed_on = any(given.upstream.values())  # then it is the API, or its mock, that has ignored it
        if given.worked and is_a_field and given.marks and not is_passed_on and items_in(given) == (where, items):
            message = f"{start} lists the same things, though none has that value"
            yield Problem(rules.IGNORED, given, message, {"absent": [path_of((*where, 0))]}, name)
        elif given.worked and (shifted := _shifted_line(usual.text, given.text)):
            line, label = shifted
            message = f"{start} has {show_json(line, 80)}, which without it is the value of '{label}'"
            yield Problem(rules.ANSWERS_DIFFER, given, message, text_lacks(line), "fields")

    return judge


def _shifted_line(usual: str, other: str) -> tuple[str, str] | None:
    """The start of a line with another label's value, and that label, if a third label has this one's in turn."""
    labels: defaultdict[str, set[str]] = defaultdict(set)
    for label, value in _LABELLED_LINE.findall(usual):
        for word in re.findall(r"\w{3,}", value):
            labels[word].add(label)
    moves = {}
    for label, value in _LABELLED_LINE.findall(other):
        word = re.split(r"\W", value)[0]
        if len(labels[word]) == 1 and label not in labels[word]:
            moves[min(labels[word]), label] = f"{label}: {word}"
    for chain in (pair for pair in combinations(moves, 2) if len({*pair[0], *pair[1]}) == 3):
        if chain[0][1] == chain[1][0] or chain[1][1] == chain[0][0]:
            move = min(chain, key=lambda move: bool(re.search(r"\d", moves[move])))  # a hash is another in each run
            return moves[move], move[0]
    return None


def _default_applies(name: str) -> Callable[[Result, Result], Iterator[Problem]]:
    def judge(usual: Result, given: Result) -> Iterator[Problem]:
        is_echo = given.text.count(name) != usual.text.count(name)
        if given.worked and not is_echo and (change := item_change(usual, given) or change_between(usual, given)):
            said = f"says that '{one_line(name)}' is {show_json(given.sent[name])} by default"
            yield Problem(rules.IGNORED, given, f"{given.operation.label} {said}, but with that {change[0]}", change[1])

    return judge


def _flag_counts(name: str) -> Callable[[Result, Result, Result], Iterator[Problem]]:
    def judge(usual: Result, true: Result, false: Result) -> Iterator[Problem]:
        if true.worked and view_of(true) == view_of(false) and (change := item_change(usual, false)):
            what = f"takes false as '{one_line(name)}' for true: with either it {change[0]}"
            yield Problem(rules.IGNORED, false, f"{false.operation.label} {what}", change[1], name, is_observed=True)

    return judge


def _one_of_each(model: Model, name: str, values: list[Any]) -> list[Step]:
    """Makes things with two of the values, if a call has an argument of that name."""
    makers = (step for step in model.users() if name in step.operation.properties and marks_in(step.arguments))
    return [maker.again(arguments=maker.arguments | {name: value}) for maker in [*makers][:1] for value in values[:2]]


def _filters(name: str) -> Callable[..., Iterator[Problem]]:
    """The things in a list differ in a field, and the argument of that name makes no difference to the list."""

    def judge(usual: Result, *results: Result) -> Iterator[Problem]:
        where, items = items_in(usual) or ((), [])
        asked = [result for result in results if any(dig(item, name) == result.sent.get(name) for item in items)]
        if asked[1:] and all(result.worked and items_in(result) == (where, items) for result in results):
            message = f"{usual.operation.label} lists the same things whatever '{one_line(name)}' is"
            others = f"{path_of(where)}[?{path_of((name,), '@')} != {show_json(asked[-1].sent[name])}]"
            yield Problem(rules.IGNORED, asked[-1], message, {"absent": [others]}, name)

    return judge
