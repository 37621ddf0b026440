"""Finds a call that works for each tool, prompt and template. `fuzz`, `check` and `init` all start from these."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from wirelab._util.source import Where
from wirelab.explore.facts import Origin, facts_in
from wirelab.explore.knowledge import Knowledge
from wirelab.explore.operations import Operation, Role, terms
from wirelab.explore.results import Result
from wirelab.explore.steps import MARK, Ref, Step, example_of, mapped, marks_in, nodes, put
from wirelab.explore.texts import names_a_handle
from wirelab.explore.values import Builder, Slot
from wirelab.protocol.json_schema import properties
from wirelab.protocol.session.reply import DENIALS
from wirelab.values.building import SCHEMA_ERRORS
from wirelab.values.paths import walk
from wirelab.values.varying import without_values

# Sends a step, after its setup. None if it could not be sent.
Send = Callable[[Step], Result | None]

_ROUNDS = 3
_MOST_ATTEMPTS = 40  # of one operation, in all rounds
_TAKEN = re.compile(r"already|exists|duplicate|unique|taken", re.I)
# Optional arguments that change what a call is, and not just what it holds.
_NOT_DATA = re.compile(r"dry|preview|force|recursive|cursor|token|offset|skip|page|limit|head|tail|confirm", re.I)


@dataclass(frozen=True)
class _Guess:
    optional: frozenset[str]
    picks: dict[Where, Any] = field(default_factory=dict)  # elsewhere, the first candidate
    after: tuple[Step, ...] = ()
    members: tuple[Where, ...] = ()  # the optional ones of objects inside the arguments
    quoted: tuple[Where, ...] = ()  # the picks that replace a value which the last refusal quoted
    leads: bool = True  # whether to go on from it blindly, if it is refused with no reason given


class Reach:
    def __init__(self, knowledge: Knowledge, attempts: int = 12) -> None:
        """`attempts` is how many calls one operation gets in one round."""
        self.knowledge = knowledge
        self.attempts = attempts
        self.working: dict[Operation, Step] = {}
        knowledge.caution.working = self.working
        self.first_tries: dict[Operation, Step] = {}
        self.refusals: dict[Operation, Result] = {}  # the first of each operation
        self.on_taken: Callable[[], None] = lambda: None  # told when a new name exists already
        self._examples: dict[Operation, Result] = {}
        self._tried: defaultdict[Operation, set[str]] = defaultdict(set)
        self._hopeless: set[Operation] = set()
        self._taken: defaultdict[Operation, dict[Where, Any]] = defaultdict(dict)  # values that ended a complaint
        self._cures: dict[str, tuple[Step, ...]] = {}  # by a refusal's words, the calls after which it was gone

    def find_all(self, operations: Sequence[Operation], send: Send) -> None:
        """What makes things goes first, and what removes them last."""
        ordered = in_order(operations)
        for group in ([operation for operation in ordered if operation.role is not Role.REMOVE], ordered):
            for _ in range(_ROUNDS):
                known = len(self.working), len(self.knowledge.sandbox.extensions)
                for operation in (each for each in group if each not in self.working):
                    self._find_or_copy(operation, send)
                if self.knowledge.sandbox.extensions[known[1] :]:
                    self._remake_files(self.knowledge.sandbox.extensions[-1], send)
                elif len(self.working) == known[0]:
                    break

    def _remake_files(self, extension: str, send: Send) -> None:
        """A tool may make a file of any name, and only those that open it say what the name must end in."""

        def renamed(value: Any) -> Any:
            return re.sub(rf"({MARK.pattern})\.txt$", rf"\1{extension}", value) if isinstance(value, str) else value

        for step in [step for step in self.working.values() if step.operation.writes and not step.setup]:
            arguments = mapped(step.arguments, renamed)
            if arguments != step.arguments and (result := send(step.again(arguments=arguments))) and result.worked:
                self.note(result, send)

    def _find_or_copy(self, operation: Operation, send: Send) -> bool:
        return self.find(operation, send) or (
            operation in self._examples and self.note(self._examples[operation], send)
        )

    def take_examples(self, results: Sequence[Result]) -> None:
        """Keeps one of the user's calls that worked for each operation.

        An example that names a thing of its own is not what `working` gets, unless nothing better is found: a call
        with a new name, or with the id of a new thing, can be repeated and checked.
        """
        for result in results:
            if result.worked and result.operation.entry and "until" not in result.keys:
                self._examples.setdefault(result.operation, result)

    @property
    def examples(self) -> list[Step]:
        return [result.step for result in self._examples.values()]

    def find(self, operation: Operation, send: Send) -> bool:
        """Tries arguments until a call works, guided by what each refusal says."""
        options: dict[Where, list[Any]] = {}
        example = self._examples.get(operation)
        pickers = self.knowledge.caution.optional_pickers(operation)
        optional = frozenset([*self.waits(operation), *pickers, *(example.sent if example else ())])
        guesses, left = deque([_Guess(optional)]), self.attempts
        refusal = ""
        left = min(left, _MOST_ATTEMPTS - len(self._tried[operation]))
        while guesses and left and operation not in self._hopeless:
            guess = guesses.popleft()
            step, slots = self._build(operation, guess, options)
            step = replace(step, keys=example.step.keys) if example else step
            self.first_tries.setdefault(operation, step)
            result = None
            if (name := _fingerprint(step)) not in self._tried[operation]:
                self._tried[operation].add(name)
                left -= 1
                result = send(step)
                if result and result.refused and result.marks and _TAKEN.search(result.text):
                    self.on_taken()
                    result = send(step)
            if result and guess.after and refusal and (result.worked or error_words(result) != refusal):
                self._cures.setdefault(refusal, guess.after)
            if result and self.note(result, send):
                return True
            for where in guess.quoted if result else ():
                if result and not _quotes(result, where) and error_words(result) != refusal:
                    self._taken[operation][where] = guess.picks[where]
            guess = replace(guess, quoted=())
            refusal = refusal or (error_words(result) if result else "")
            blamed = list(self._blamed(operation, guess, slots, options, result)) if result else []
            guesses.extendleft(reversed(blamed))
            if guess.leads:
                guesses.extend(self._blind(operation, guess, step, slots, options))
        return False

    def note(self, result: Result, send: Send) -> bool:
        """Learns from a call, and says whether it worked."""
        if result.worked:
            self.working[result.operation] = result.step
            has_made = any(fact.origin is Origin.MADE and not marks_in(fact.example) for fact in facts_in(result))
            # Only a value that is another one the next time is known to name a thing of this run.
            is_doubted = has_made and self.knowledge.caution.is_needed
            again = (not result.step.is_given and send(result.step.again())) or result if is_doubted else None
            self.knowledge.learn(result, again)
            return True
        self.refusals.setdefault(result.operation, result)
        if not result.refused or result.reply.status in DENIALS:
            self._hopeless.add(result.operation)
        return False

    def forget(self, operation: Operation) -> None:
        """So that the same calls may be tried again."""
        self._tried.pop(operation, None)
        self._taken.pop(operation, None)
        self._hopeless.discard(operation)
        self.refusals.pop(operation, None)

    def base(self, operation: Operation) -> Step | None:
        """The call to vary: one that works or, failing that, the first that was tried."""
        return self.working.get(operation) or self.first_tries.get(operation)

    def builder(self, operation: Operation, avoid_defaults: bool = False) -> Builder:
        """Builds values from the likeliest candidates."""

        def choose(slot: Slot) -> Any:
            candidates = self.knowledge.candidates(operation, slot)
            others = [value for value in candidates if avoid_defaults and value != slot.schema.get("default")]
            return (others or candidates)[0]

        return Builder(operation.schema, choose)

    def waits(self, operation: Operation) -> list[str]:
        """The arguments that say how long to take, which are given so that no call is slow."""
        builder = Builder(operation.schema)
        try:
            return [name for name, schema in operation.properties.items() if builder.slot(schema, (name,)).is_a_wait]
        except SCHEMA_ERRORS:
            return []

    def with_optional(self, step: Step, send: Send) -> Step:
        """A further call like one that works, with as many of its optional arguments as the server takes."""
        operation = step.operation
        names = [name for name in operation.properties if name not in step.arguments and not _NOT_DATA.search(name)]
        full = self.builder(operation, avoid_defaults=True).arguments(names)
        extra = {name: full[name] for name in names if name in full}
        best = step
        for more in [extra, *({name: value} for name, value in extra.items() if len(extra) > 1)][: self.attempts]:
            fuller = step.again(arguments=best.arguments | more)
            if fuller.arguments != best.arguments and (result := send(fuller)) and result.worked:
                best = fuller
        return best

    def _build(
        self, operation: Operation, guess: _Guess, options: dict[Where, list[Any]]
    ) -> tuple[Step, dict[Slot, Any]]:
        slots: dict[Slot, Any] = {}

        def choose(slot: Slot) -> Any:
            if slot.where not in options:
                options[slot.where] = self.knowledge.candidates(operation, slot)
            value = (self._taken[operation] | guess.picks).get(slot.where, options[slot.where][0])
            is_used = any(_is_same(value, other) for other in slots.values())
            if is_used and isinstance(value, str) and slot.where not in guess.picks and not slot.kind.closed:
                value = next((option for option in options[slot.where] if not _is_same(option, value)), value)
            slots[slot] = value
            # Two arguments that name the same kind of thing, as in a transfer, get two things.
            return replace(value, step=value.step.again()) if is_used and isinstance(value, Ref) else value

        builder = Builder(operation.schema, choose)
        arguments = builder.arguments(guess.optional)
        for where in guess.members:
            with suppress(*SCHEMA_ERRORS):
                arguments = put(arguments, where, builder.value(builder.slot_at(where).schema, where))
        # A sheet is looked for in the workbook that it was added to.
        for source in [ref.step for ref in arguments.values() if isinstance(ref, Ref)] + list(guess.after):
            for name, theirs in source.arguments.items():
                if isinstance(theirs, Ref) and isinstance(arguments.get(name), Ref) and (name,) not in guess.picks:
                    arguments[name] = theirs
        return Step(operation, arguments, guess.after), slots

    def _blamed(
        self, operation: Operation, guess: _Guess, slots: dict[Slot, Any], options: dict[Where, list[Any]], got: Result
    ) -> Iterator[_Guess]:
        """Guesses that change what the refusal speaks of."""
        text = got.text.replace(operation.name, "")
        quoted = [slot for slot in slots if _quotes(got, slot.where)]
        # Of two with one value, such as a source and its destination, only the second is changed.
        quoted = list({str(walk(got.sent, slot.where)): slot for slot in quoted}.values())
        named = [slot for slot in slots if speaks_of(text, slot.name)]
        blamed = quoted or named or list(slots)[: len(slots) == 1]
        changes = {}
        for slot in blamed:
            later = _after(options[slot.where], slots[slot])
            hints = [hint for hint in self.knowledge.hints_in(got, slot) if hint not in options[slot.where]][:3]
            options[slot.where][len(options[slot.where]) - len(later) :] = [*hints, *later]
            if hints or later:
                changes[slot.where] = [*hints, *later][0]
        if not blamed and (
            cures := [pick for pick in guess.picks.values() if type(pick) is str and not marks_in(pick)]
        ):
            # What mended one made-up word may mend its fellows, as with the corners of a range.
            changes = {slot.where: cures[0] for slot, value in slots.items() if MARK.fullmatch(str(value))}
        if not guess.after and (cure := self._cures.get(error_words(got))):
            yield replace(guess, after=cure, leads=True)
        for name in operation.properties:
            if name not in got.sent and (speaks_of(text, name) or _abbreviates(name, text)):
                with suppress(*SCHEMA_ERRORS):
                    slot = Builder(operation.schema).slot_at((name,))
                    listed = self.knowledge.values_in(text, operation, slot) if slot.type == "string" else []
                    picks = {slot.where: listed[0]} if listed[1:] and not slot.choices else {}
                    yield replace(guess, optional=guess.optional | {name}, picks=guess.picks | picks, leads=True)
        if members := tuple(where for where in _absent_members(got) if speaks_of(text, str(where[-1]))):
            yield from (replace(guess, members=(*guess.members, *it), leads=True) for it in (members[:1], members))
        if changes:
            cured = tuple(where for where in changes if len(quoted) == 1 and marks_in(walk(got.sent, where)))
            yield replace(guess, picks=guess.picks | changes, quoted=cured, leads=True)

    def _blind(
        self, operation: Operation, guess: _Guess, step: Step, slots: dict[Slot, Any], options: dict[Where, list[Any]]
    ) -> Iterator[_Guess]:
        """Guesses that change one thing each."""
        guess = replace(guess, leads=False)
        # A cart must be filled before it is paid for: what else is done to the same things may have to come first.
        writers = [
            writer for writer in self.working.values() if writer.operation.writes and not step.depends_on(writer)
        ]
        writers = [writer for writer in writers if writer.operation.role is not Role.REMOVE]
        related = [writer for writer in writers if any(map(writer.depends_on, step.setup))]
        if not step.setup and operation.writes:
            related = [writer for writer in writers if writer.operation.role is not Role.MAKE or writer.setup][::-1][:2]
        words = {*operation.nouns, *terms(" ".join(operation.required))}
        related.sort(key=lambda writer: (-len(writer.operation.nouns & words), writer.operation.role is not Role.MAKE))
        absent = [name for name in operation.properties if name not in step.arguments]
        if least := {
            slot.where: int(value > 1) for slot, value in slots.items() if type(value) is int and slot.fits(0)
        }:
            yield replace(guess, picks=guess.picks | least, after=tuple(related[:1]))  # it may count from nought
        for depth in range(4):
            yield from (replace(guess, after=(writer,)) for writer in related[depth : depth + 1])
            for slot, value in slots.items():
                for other in _after(options[slot.where], value)[depth : depth + 1]:
                    yield replace(guess, picks=guess.picks | {slot.where: other})
            yield from (replace(guess, optional=guess.optional | {name}) for name in absent[depth : depth + 1])
            if depth == 1 and related[1:]:
                yield replace(guess, after=tuple(related[:4]))


def in_order(operations: Collection[Operation]) -> list[Operation]:
    """Each after those that make what it needs. Plain reads come first, to see the server as it was."""
    makers: defaultdict[str, list[Operation]] = defaultdict(list)
    for maker in (operation for operation in operations if operation.role is Role.MAKE):
        for noun in maker.nouns:
            makers[noun].append(maker)

    def depth(operation: Operation, seen: tuple[Operation, ...] = ()) -> int:
        wanted = {word for name in operation.required for word in terms(name)}
        needed = [maker for word in sorted(wanted) for maker in makers[word][:3] if maker not in (operation, *seen)]
        deepest = max((1 + depth(maker, (*seen, operation)) for maker in needed if len(seen) < 3), default=0)
        return max(deepest, int(any(map(names_a_handle, operation.required))))

    def place(operation: Operation) -> tuple[int, int]:
        if not operation.writes:
            return (3 if operation.required else 0), 0
        if operation.role is Role.OTHER and not depth(operation):
            return 2, 0
        return {Role.MAKE: 1, Role.REMOVE: 5}.get(operation.role, 4), depth(operation)

    return sorted(operations, key=place)


def speaks_of(text: str, name: str) -> bool:
    """Whether a refusal names an argument."""
    return len(name) > 1 and bool(re.search(rf"\b{re.escape(name).replace('_', '[_ ]')}\b", text, re.I))


def _quotes(refusal: Result, where: Where) -> bool:
    sent = str(walk(refusal.sent, where))
    return len(sent) > 2 and sent in refusal.text.replace(refusal.operation.name, "")


def _absent_members(result: Result) -> Iterator[Where]:
    for where, value in nodes(result.sent):
        with suppress(*SCHEMA_ERRORS):
            schema = Builder(result.operation.schema).slot_at(where).schema if where and type(value) is dict else {}
            yield from ((*where, name) for name in properties(schema) if name not in value)


def _abbreviates(name: str, text: str) -> bool:
    """As `agg_func` does "aggregation function"."""
    words = terms(name)
    return bool(words[1:] and re.search(r"\w* ".join(rf"\b{re.escape(word)}" for word in words), text, re.I))


def error_words(refusal: Result) -> str:
    """The start of a refusal, less its values, so that it is the same for each call that is refused so."""
    return without_values(MARK.sub("", refusal.text[:200]))


def _after(options: list[Any], value: Any) -> list[Any]:
    return options[next((index + 1 for index, option in enumerate(options) if option is value), 0) :]


def _is_same(value: Any, other: Any) -> bool:
    if isinstance(value, Ref) and isinstance(other, Ref):
        return value.step.key is other.step.key and value.where == other.where
    return isinstance(value, str) and value == other and not marks_in(value)


def _fingerprint(step: Step) -> str:
    before = [earlier.operation.name for earlier in step.setup]
    return repr((example_of(step.arguments), before))
