"""Answers that cannot be right, whatever the data: a negative count, a field that comes once, an example refused."""

import re
from collections.abc import Iterator
from functools import partial

from wirelab._util.source import key_of
from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_is_not
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model, repeated
from wirelab.explore.operations import Role, terms
from wirelab.explore.results import Trace
from wirelab.explore.steps import Step, copied, nodes, with_setup
from wirelab.oracles import rules
from wirelab.oracles.records import structure_of
from wirelab.oracles.registry import experiment, of_trace
from wirelab.values.paths import leaves, path_of
from wirelab.values.varying import changes_by_itself

_COUNTED = {"cleared", "deleted", "removed", "processed", "matched", "found", "indexed", "inserted", "skipped", "num"}
_NO_COUNT = {"index", "at", "position", "offset", "change", "delta", "diff", "net", "max", "limit", "amount", "id"}
_NEGATIVE = re.compile(r"(?<!\w)-\d|negative", re.I)
_OF_THE_FETCH = re.compile(r"cach|fetch|fresh|load|time|elapsed|duration|warn|note|hint|tip|message|source", re.I)
_BAD_FORM = re.compile(
    r"(invalid|unrecogni[sz]ed|bad) (\w+ ){0,2}(\w*format|syntax)|(not|unable to|failed to) parse", re.I
)
_A_TEMPLATE = re.compile(r"[<{…]|\.\.\.|YY|xx", re.I)
_AN_EXAMPLE = r"""(?:e\.g\.|example|such as)[^.;\n]{0,80}?['"`]"""


@of_trace
def negative_counts(trace: Trace, _: Model) -> Iterator[Problem]:
    """Not in a list's items or from an API, which are data, and not if the program has sent a negative number."""
    for result in (result for result in trace.new if result.worked and not any(result.upstream.values())):
        negative = [pair for pair in leaves(structure_of(result), ("json",)) if type(pair[1]) is int and pair[1] < 0]
        for where, value in (pair for pair in negative if int not in map(type, pair[0])):
            known = f"{result.operation.entry} {[each.sent for each in trace.values()]}"
            if _names_a_count(key_of(where)) and not _NEGATIVE.search(known):
                message = f"{result.operation.label} gives the negative count {value} at {path_of(where)}"
                keys = {"match": {path_of(where): {"not": {"type": "integer", "maximum": -1}}}}
                yield Problem(rules.GARBLED, result, message, keys, key_of(where))


def _names_a_count(name: str) -> bool:
    """A bare `count` may be a counter that can be turned down."""
    words = terms(name)
    return bool(_COUNTED & set(words) or words[1:][-1:] == ["count"]) and not _NO_COUNT & set(words)


@of_trace
def refused_examples(trace: Trace, model: Model) -> Iterator[Problem]:
    """An example of a format is not refused for its format. One of an id may well name nothing."""
    result, edge = trace.pivot, trace.case.edge if trace.case else None
    if not (result and result.refused and edge and len(edge.where) == 1 and result.operation in model.working):
        return
    name, value = key_of(edge.where), edge.value
    if not (isinstance(value, str) and re.search(r"\d", value)) or _A_TEMPLATE.search(value):
        return
    is_an_example = re.search(rf"""{_AN_EXAMPLE}{re.escape(value)}['"`]""", result.operation.said_of(name), re.I)
    if is_an_example and value in result.text and _BAD_FORM.search(result.text):
        what = f"gives {show_json(value, 80)} as an example of '{one_line(name)}', but refuses it"
        message = f"{result.operation.label} {what}: {one_line(result.text)}"
        yield Problem(rules.VALID_REFUSED, result, message, text_is_not(result.text.strip()), name)


@experiment(rank=-1)
def repeated_reads(explorer: Explorer) -> Iterator[Case]:
    """An answer from a cache has the fields of the first. One restart serves for a first look at all the reads."""
    model, cases = explorer.model, []
    for step in dict.fromkeys([*model.working.values(), *model.reach.examples]):
        operation = step.operation
        # One that fills a cache on disk has been seen to write.
        if (operation.reads or operation.named_role in (Role.READ, Role.LIST)) and explorer.is_quick(step):
            *setup, first = copied(with_setup([step]))
            second, third = repeated(first), repeated(first)
            judge = partial(_same_fields, first, second, third)
            cases.append(Case([*setup, first, second, third], second, judge, fresh=True, is_minimal=True))
    if cases:
        trace = explorer.play(Case([step for case in cases for step in case.steps], fresh=True, judges_alone=True))
        yield from [case for case in cases if case.judge and any(case.judge(trace))]


def _same_fields(first: Step, second: Step, third: Step, trace: Trace) -> Iterator[Problem]:
    """A read that takes from a queue, or that reports on work under way, has other values too, and is left alone."""
    if not (results := trace.worked(first, second, third)):
        return
    old, new, last = (dict(nodes(structure_of(result), ("json",))) for result in results)
    plain = [at for at in old.keys() & new.keys() if not isinstance(old[at], dict | list) and not _may_differ(at)]
    if not plain or new.keys() != last.keys() or any(old[at] != new[at] for at in plain):
        return
    for where in (at for at in old if at not in new and isinstance(at[-1], str) and at[:-1] in new):
        if not _may_differ(where) and old[where] is not None:
            message = f"{second.operation.label} gives {path_of(where)} at first, but not when the call is repeated"
            yield Problem(rules.ANSWERS_DIFFER, results[1], message, {"match": {path_of(where): {}}}, "repeated")
            return


def _may_differ(where: tuple[object, ...]) -> bool:
    return any(isinstance(key, str) and (changes_by_itself(key) or _OF_THE_FETCH.search(key)) for key in where)
