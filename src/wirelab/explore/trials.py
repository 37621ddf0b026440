"""Plays a case, on one build or on two, and asks every oracle about it."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.operations import Json
from wirelab.explore.player import Player
from wirelab.explore.steps import MARK, Result, Trace, mapped
from wirelab.oracles import rules
from wirelab.oracles.calls import asks_for_much, is_extreme, judge_call
from wirelab.program.runner.replies import Equivalents, Mismatch, compare_replies
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.rules import Violation, usability
from wirelab.values.paths import MISSING, walk

_ANSWERS = (Outcome.OK, Outcome.TOOL_ERROR, Outcome.RPC_ERROR)


@dataclass(frozen=True, eq=False)
class Trial:
    case: Case
    trace: Trace
    problems: list[Problem]
    reference: Trace  # the other build's


class Trials:
    def __init__(self, player: Player, reference: Player | None = None) -> None:
        self.player, self.reference = player, reference
        self.players = [player, *([reference] if reference else [])]

    @property
    def is_broken(self) -> bool:
        return any(player.is_broken for player in self.players)

    def restart(self) -> None:
        """Both builds start again together, so that they keep the same state."""
        for player in self.players:
            player.restart()

    def refresh(self) -> None:
        """Restarts if a call may have changed anything."""
        if self.is_broken or (self.player.is_changed and self.player.can_restart):
            self.restart()

    def run(self, case: Case, known: Trial | None = None, patient: bool = False) -> Trial:
        """The steps that `known` has played are not sent again."""
        if self.is_broken:
            self.restart()
        marks, played = copy(self.player.marks), known.trace if known else {}
        trace, other = self.player.play(case.steps, played, patient), Trace()
        new = [result for key, result in trace.items() if key not in played]
        problems = [problem for result in new for one in result.copies or [result] if (problem := judge_call(one))]
        if not problems:
            problems += case.relation(trace)
        if self.reference:
            self.reference.marks = marks
            other = self.reference.play([result.step for result in new], known.reference if known else {}, patient)
            if self.reference.has_full_batch:
                self.reference.take_violations()
            problems += [] if problems else self._differences(new, other)
        return Trial(case, trace, problems, other)

    def broken_rules(self) -> Iterator[Problem]:
        """The protocol rules that the calls since the last time have broken."""
        for result, violation in self.player.take_violations():
            # A result may be large or odd only because it shows what the search has stored.
            is_our_data = violation.rule in usability.family.rules and bool(MARK.search(result.text))
            if violation.rule.level == "fail" or not (asks_for_much(result.sent) or is_our_data):
                yield _of_protocol(result, violation)

    def _differences(self, results: list[Result], other: Trace) -> Iterator[Problem]:
        """Those of the first call that has any, as what follows may differ for the same reason."""
        assert self.reference
        revisions, same = (self.player.session.revision, self.reference.session.revision), Equivalents()
        for ours in results:
            theirs = other.get(ours.step.key)
            if not theirs or theirs.reply.outcome not in _ANSWERS or ours.reply.outcome not in _ANSWERS:
                return
            if ours.copies or (ours.refused and theirs.refused):
                continue
            for where in ours.step.refs:
                same.add(walk(ours.sent, where), walk(theirs.sent, where))
            method = ours.operation.request(ours.sent)[0]
            found = compare_replies(method, ours.reply, theirs.reply, revisions, same)
            if found := [one for one in found if self._moved_back(one.right) != one.left]:
                yield from (self._difference(ours, theirs, one) for one in found[:3])
                return

    def _moved_back(self, value: object) -> object:
        assert self.reference
        old, new = self.reference.moved or ("", "")
        return mapped(value, lambda leaf: leaf.replace(new, old) if new and isinstance(leaf, str) else leaf)

    def _difference(self, ours: Result, theirs: Result, mismatch: Mismatch) -> Problem:
        label, wanted = ours.operation.label, self._moved_back(mismatch.right)
        keys: Json
        if ours.reply.outcome != theirs.reply.outcome:
            said = [
                f"{'succeeds' if one.worked else 'is refused'} ({one_line(one.text, 80)})" for one in (ours, theirs)
            ]
            message, place = f"a call of {label} {said[0]}, but on the other build it {said[1]}", "outcome"
            keys = {} if theirs.reply.outcome == Outcome.OK else {"outcome": "error"}
        else:
            shown = ["nothing" if one is MISSING else show_json(one, 100) for one in (mismatch.left, wanted)]
            message = f"{label} gives {shown[0]} at {mismatch.path}, but the other build gives {shown[1]}"
            place = ".".join(part for part in mismatch.where if isinstance(part, str))
            keys = {"absent": [mismatch.path]} if wanted is MISSING else {"expect": {mismatch.path: wanted}}
        return Problem(rules.DIFFERENCE, ours, message, keys, place, is_doubtful=is_extreme(ours.sent))


def _of_protocol(result: Result, violation: Violation) -> Problem:
    # A scenario is held to the same rules, so its step needs no assertion. A warning fails only under --strict.
    return Problem(
        violation.rule,
        result,
        violation.message,
        ANSWERED,
        violation.cause,
        is_doubtful=is_extreme(result.sent),
        needs_repeating=False,
        frames=violation.frames,
    )
