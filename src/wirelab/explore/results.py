"""What playing a program shows: for each step its answer, the files that it changed and what it sent upstream."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from wirelab._util.templates import as_text
from wirelab.explore.operations import Json, Operation
from wirelab.explore.sandbox import FILE, make_file
from wirelab.explore.steps import MARK, RUN_MARK, SENT, Fresh, Joined, Marks, Ref, Step, mapped, marks_in
from wirelab.oracles.error_texts import reports_failure
from wirelab.program.runner.attempts import Attempt
from wirelab.program.runner.documents import document_of
from wirelab.protocol.session import Outcome, Reply
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import MISSING, leaves

if TYPE_CHECKING:
    from wirelab.explore.cases import Case, Problem
    from wirelab.lab.disposable.files import FileChange, Files


@dataclass(eq=False)
class Result:
    """One step, as it was sent and answered."""

    step: Step
    sent: Json
    reply: Reply
    marks: list[str] = field(default_factory=list)  # those that were new in it
    copies: list["Result"] = field(default_factory=list)  # all of a step with copies; this is the first
    log: str = ""  # what the server logged meanwhile, if the call went wrong
    usual_seconds: float = 0.0  # what the quickest call of the same operation has taken
    keys: Json = field(default_factory=dict)  # the step's other keys, filled in
    attempt: Attempt | None = None  # as the executor has it
    changed: "dict[str, FileChange] | None" = None  # the files that it changed, by path; None if that cannot be seen
    program_texts: set[str] = field(default_factory=set)  # the texts that the steps of its program were given

    @property
    def operation(self) -> Operation:
        return self.step.operation

    @property
    def upstream(self) -> dict[str, list[Json]]:
        """The requests that each helper got meanwhile."""
        return self.attempt.document.get("upstream", {}) if self.attempt else {}

    @cached_property
    def document(self) -> Json:
        """What a scenario's assertions would read, and the arguments."""
        return document_of(self.reply, {"text", "json"}) | {SENT: self.sent, "upstream": self.upstream}

    @property
    def data(self) -> Any:
        """The result as JSON, or None."""
        return self.document.get("json")

    @cached_property
    def text(self) -> str:
        """The text of the result or of the error."""
        if self.reply.error is not None:
            return str(dig(self.reply.error, "message"))
        return self.document.get("text") or ("" if self.data is None else as_text(self.data))

    @cached_property
    def worked(self) -> bool:
        """Whether it did what it was asked. Many tools report a failure in a result that is not flagged as one."""
        if self.reply.outcome != Outcome.OK:
            return False
        return not reports_failure(self.text, self.data) or self.text in self.program_texts  # a file may hold "error"

    @property
    def refused(self) -> bool:
        return not self.worked and self.reply.outcome in (Outcome.OK, Outcome.TOOL_ERROR, Outcome.RPC_ERROR)

    @property
    def is_lost(self) -> bool:
        """Whether no reply came, so that the connection is of no more use."""
        return self.operation.is_request and self.reply.outcome in (Outcome.DISCONNECTED, Outcome.TIMEOUT)

    def shows(self, text: str) -> bool:
        return self.worked and text in self.text


class Trace(dict[object, Result]):
    """The result of each step that was sent, in order, by the step's key."""

    def __init__(self, known: "Trace | None" = None) -> None:
        """`known` has steps that were played before, and are not sent again."""
        super().__init__(known or {})
        self.new: list[Result] = []  # those that this play sent
        self.case: Case | None = None
        self.problems: list[Problem] = []
        self.by_its_judge: list[Problem] = []  # those of them that rest on the case as a whole
        self.reference: Trace | None = None  # the same steps on the build of --against
        self.revision = ""
        self.files: Files | None = None  # of the copy of the server that it was played on
        self.moved: dict[str, str] = {}  # each folder that the steps name, and where this copy of the server has it
        self.run_mark: str = known.run_mark if known else ""
        self.texts: set[str] = set(known.texts if known else ())  # those that its steps were given

    def of(self, *steps: Step) -> list[Result] | None:
        """The results of the steps, if all were sent."""
        return [self[step.key] for step in steps] if all(step.key in self for step in steps) else None

    def worked(self, *steps: Step) -> list[Result] | None:
        """The results of the steps, if all worked."""
        results = self.of(*steps)
        return results if results and all(result.worked for result in results) else None

    @property
    def pivot(self) -> Result | None:
        return self.get(self.case.pivot.key) if self.case and self.case.pivot else None

    def looks(self) -> Iterator[tuple[Result | None, Result]]:
        """Each read after the pivot, with the same read before it if there was one."""
        for before, after in self.case.looks if self.case else ():
            if after.key in self:
                yield self.get(before.key) if before else None, self[after.key]

    def due(self, steps: Iterable[Step], marks: Marks, permits: Callable[[Result], bool]) -> Iterator[list[Result]]:
        """Walks a program, and makes its files. Gives each step or group to be sent, for the caller to add the replies.

        A step is left out if it has been sent, if what it needs did not work, or if it is not permitted.
        """
        for _, group in groupby(steps, lambda step: step.group or step):
            wanted = [step for step in group if step.key not in self and self._is_wanted(step)]
            results = [result for step in wanted if (result := self._fill(step, marks)) and permits(result)]
            self.new += results
            self.update({result.step.key: result for result in results})
            if results and results[0].operation.verb == FILE:
                make_file(self.files, results[0].sent)
                results[0].reply = Reply(Outcome.OK)
            elif results:
                yield results

    def _is_wanted(self, step: Step) -> bool:
        return not step.only_if or (step.only_if in self and self[step.only_if].worked)

    def _fill(self, step: Step, marks: Marks) -> Result | None:
        """The step with the values to send, and no reply yet. None if a value that it refers to is not there."""
        known = {}
        for ref in step.all_refs:
            source = self.get(ref.step.key)
            known[ref] = ref.value_in(source.document) if source else MISSING
            if known[ref] is MISSING:
                return None
        new: dict[object, str] = {}

        def renewed(old: object) -> str:
            if old == RUN_MARK:
                self.run_mark = self.run_mark or new.setdefault(old, marks.new())
                return self.run_mark
            return new.get(old) or new.setdefault(old, marks.new())

        def filled(leaf: Any) -> Any:
            if isinstance(leaf, Ref):
                return known[leaf]
            if isinstance(leaf, Joined):
                return "".join(as_text(filled(part)) for part in leaf.parts)
            if isinstance(leaf, Fresh):
                return leaf.make(renewed(leaf))
            if not isinstance(leaf, str):
                return leaf
            return moved(MARK.sub(lambda found: renewed(found[0]), leaf), self.moved)

        sent, keys = mapped([step.arguments, step.keys], filled)
        if step.operation.is_request:
            self.texts.update(value for _, value in leaves(sent) if isinstance(value, str))
        own = [mark for mark in marks_in(sent) if mark in new.values()]
        return Result(step, sent, Reply(), own, keys=keys, program_texts=self.texts)


def moved(text: str, folders: dict[str, str]) -> str:
    """The text with each of these folders replaced by its counterpart."""
    if not folders:
        return text
    return re.sub("|".join(map(re.escape, sorted(folders, key=len, reverse=True))), lambda at: folders[at[0]], text)
