"""Compares calls that should agree, or differ. Each is played between two of the usual call, which must agree."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_has, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model
from wirelab.explore.operations import Role
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step, marks_in, nodes, put, with_setup
from wirelab.oracles import languages, rules
from wirelab.oracles.records import change_between, item_change, items_in, structure_of, view_of
from wirelab.oracles.registry import experiment
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import leaves, path_of
from wirelab.values.schemas import choices, types_of

_MOST_NAMES = 8  # that a read of several things is given


def compared(start: list[Step], usual: Step, others: list[Any], judge: Callable[..., Iterator[Problem]]) -> Case:
    """`others` are other arguments for the call. `judge` gets the usual call's result, and then theirs."""
    first, last = usual.again(), usual.again()
    variants = [usual.again(arguments=arguments) for arguments in others]

    def judge_if_steady(trace: Trace) -> Iterator[Problem]:
        ends, results = trace.worked(first, last), trace.of(*variants)
        if ends and results and view_of(ends[0]) == view_of(ends[1]):
            yield from judge(ends[0], *results)

    return Case(with_setup([*start, first, *variants, last]), variants[-1], judge_if_steady, is_minimal=True)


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


@experiment(rank=2)
def options(explorer: Explorer) -> Iterator[Case]:
    """By now the server holds many things, so an option has something to make a difference to."""
    for step in _repeatable(explorer):
        root = step.operation.schema
        for name, schema in step.operation.properties.items():
            if name in step.arguments:
                continue
            default, is_flag = dig(schema, "default"), "boolean" in types_of(schema, root)
            if default is not None:
                yield compared([], step, [step.arguments | {name: default}], _default_applies(name))
            elif is_flag:
                yield compared(
                    [], step, [step.arguments | {name: value} for value in (True, False)], _flag_counts(name)
                )
            values = [True, False] if is_flag else [value for value in choices(schema, root) if value is not None][:6]
            if values[1:]:
                start = _one_of_each(explorer.model, name, values)
                yield compared(start, step, [step.arguments | {name: value} for value in values], _filters(name))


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


@experiment(rank=-1)
def several_things(explorer: Explorer) -> Iterator[Case]:
    """A read of several things gives what the reads of each give, and no more."""
    for seed in explorer.model.seeds:
        texts = (value for step in seed if step.operation.writes for _, value in leaves(step.arguments))
        names = list(dict.fromkeys(text for text in texts if isinstance(text, str) and text.isalnum()))[:_MOST_NAMES]
        for step in (step for step in explorer.model.working.values() if step.operation.role is not Role.REMOVE):
            lists = [name for name, value in step.arguments.items() if isinstance(value, list)]
            if len(step.arguments) == len(lists) == 1 and names[1:] and not step.operation.misfit({lists[0]: names}):
                read = Step(step.operation, {lists[0]: names})
                yield compared(seed, read, [{lists[0]: [name]} for name in names], _adds_up)


def _adds_up(whole: Result, *parts: Result) -> Iterator[Problem]:
    together, apart = _records(whole), [record for part in parts for record in _records(part)]
    if not apart or any(record not in together for record in apart):
        return  # it sums things up, or compares them
    for record in (record for record in together if record not in apart):
        for part in (part for part in parts if _records(part) and next(leaves(part.sent))[1] in record.values()):
            if missing := [value for value in record.values() if isinstance(value, str) and value not in part.text]:
                what = f"gives {show_json(record, 100)} for several things, but for none of them alone"
                yield Problem(rules.ANSWERS_DIFFER, part, f"{whole.operation.label} {what}", text_has(*missing), "part")
                return


def _records(result: Result) -> list[dict[str, Any]]:
    found = nodes(structure_of(result) if result.worked else None)
    return [value for where, value in found if isinstance(value, dict) and where and isinstance(where[-1], int)]


@experiment()
def relative_paths(explorer: Explorer) -> Iterator[Case]:
    """A server that is given a folder does not look for a relative path in its working folder."""
    folders = dict(explorer.target.files.folders) if explorer.target.files else {}
    working = str(folders.pop("project", ""))
    for program in explorer.model.programs:
        for index, step in enumerate(program):
            paths = [pair for pair in leaves(step.arguments) if isinstance(pair[1], str) and not step.operation.writes]
            for where, path in paths:
                if root := next((str(each) for each in folders.values() if path.startswith(f"{each}{os.sep}")), None):
                    relative = os.path.relpath(path, root)
                    judge = _not_resolved_in(os.path.join(working, relative))
                    yield compared(program[:index], step, [put(step.arguments, where, relative)], judge)


def _not_resolved_in(wrong: str) -> Callable[[Result, Result], Iterator[Problem]]:
    def judge(_: Result, relative: Result) -> Iterator[Problem]:
        if relative.refused and wrong in relative.text:
            what = f"looks for a relative path in its working folder, not the one it serves: {one_line(relative.text)}"
            message, keys = f"{relative.operation.label} {what}", text_lacks(os.sep.join(wrong.split(os.sep)[-2:]))
            yield Problem(rules.ANSWERS_DIFFER, relative, message, keys, "path", root="relative path")

    return judge
