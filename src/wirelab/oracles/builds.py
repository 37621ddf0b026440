"""With --against: two builds give the same answers to the same calls."""

from collections.abc import Iterator
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model
from wirelab.explore.operations import Json, Operation, Role
from wirelab.explore.results import Result, Trace, moved
from wirelab.explore.steps import Step, mapped
from wirelab.oracles import rules
from wirelab.oracles.calls import is_extreme
from wirelab.oracles.registry import experiment, of_trace
from wirelab.program.runner.replies import Equivalents, Mismatch, compare_replies
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.wire.codec import dig, objects
from wirelab.values.paths import MISSING, walk

_MOST_PLACES = 10  # in one answer
_STATELESS_REPEATS = 8  # so that a difference of chance, as between two throws of a die, is seen to be one


@of_trace
def differences(trace: Trace, _: Model) -> Iterator[Problem]:
    """Up to a write that only one build takes, or an overlap: what follows those may fairly differ."""
    if not (reference := trace.reference):
        return
    same, back = Equivalents(), {new: old for old, new in reference.moved.items()}
    stores = any(result.operation.writes and result.operation.role is not Role.OTHER for result in trace.values())
    for ours in trace.new:
        theirs = reference.get(ours.step.key)
        if (
            not theirs
            or ours.copies
            or ours.step.group
            or not all(result.worked or result.refused for result in (ours, theirs))
        ):
            return
        if ours.operation.verb not in ("call", "prompt", "read") or (ours.refused and theirs.refused):
            continue
        for where in ours.step.refs:
            same.add(walk(ours.sent, where), walk(theirs.sent, where))
        method, revisions = ours.operation.request(ours.sent)[0], (trace.revision, reference.revision)
        places: dict[str, Problem] = {}
        for found in compare_replies(method, ours.reply, theirs.reply, revisions, same):
            wanted = mapped(found.right, lambda leaf: moved(leaf, back) if isinstance(leaf, str) else leaf)
            if wanted != found.left:
                problem = _difference(ours, theirs, found, wanted, 1 if stores else _STATELESS_REPEATS)
                places.setdefault(problem.cause, problem)
        yield from list(places.values())[:_MOST_PLACES]
        if ours.worked != theirs.worked and ours.operation.writes:
            return


def _difference(ours: Result, theirs: Result, mismatch: Mismatch, wanted: Any, recurs: int) -> Problem:
    label = ours.operation.label
    keys: Json
    if ours.reply.outcome != theirs.reply.outcome:
        said = [
            f"{'succeeds' if result.worked else 'is refused'} ({one_line(result.text, 80)})"
            for result in (ours, theirs)
        ]
        message, place = f"a call of {label} {said[0]}, but on the other build it {said[1]}", "outcome"
        keys = {} if theirs.reply.outcome == Outcome.OK else {"outcome": "error"}
    else:
        shown = ["nothing" if value is MISSING else show_json(value, 100) for value in (mismatch.left, wanted)]
        message = f"{label} gives {shown[0]} at {mismatch.path}, but the other build gives {shown[1]}"
        place = ".".join(part for part in mismatch.where if isinstance(part, str))
        keys = {"absent": [mismatch.path]} if wanted is MISSING else {"expect": {mismatch.path: wanted}}
    return Problem(rules.DIFFERENCE, ours, message, keys, place, is_doubtful=is_extreme(ours.sent), recurs=recurs)


@experiment(rank=-1)
def lost_tools(explorer: Explorer) -> Iterator[Case]:
    """No call is generated for a tool that only the other build lists."""
    listing = Step(Operation("list", "tools"))

    def judge(trace: Trace) -> Iterator[Problem]:
        answers = (each.get(listing.key) for each in (trace, trace.reference or Trace()))
        ours, theirs = (objects(dig(result.reply.result, "tools")) if result else [] for result in answers)
        for name in sorted({str(tool.get("name")) for tool in theirs} - {str(tool.get("name")) for tool in ours}):
            tool, keys = Operation("call", name), {"match": {"$.result.tools[*].name": {"contains": {"const": name}}}}
            message = f"only the other build has {tool.label}"
            yield Problem(rules.DIFFERENCE, trace[listing.key], message, keys, "missing", culprit=tool)

    if explorer.reference:
        yield Case([listing], judge=judge, is_minimal=True)
