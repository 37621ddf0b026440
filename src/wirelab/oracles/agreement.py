"""Compares calls that should agree, or differ. Each is played between two of the usual call, which must agree."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_has, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Role
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import Step, nodes, put, with_setup
from wirelab.oracles import rules
from wirelab.oracles.records import structure_of, view_of
from wirelab.oracles.registry import experiment
from wirelab.values.paths import leaves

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
