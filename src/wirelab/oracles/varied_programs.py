"""Varies programs that pass: a value that comes back must still come back when it is an awkward one.

Each word that a program sends is swapped for a plain one, everywhere at once. That is the control. If every call still
works and a result shows the new word, the server treats it as data, and those results are where it comes back. The word
is then swapped for awkward values, and put into awkward surroundings. No name of a tool or an argument is looked at,
except to tell that a text is Markdown.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_has
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model, bound_to
from wirelab.explore.operations import Role
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import MARK, RUN_MARK, SENT, Ref, Step, example_of, mapped, put, with_setup
from wirelab.oracles import error_texts, languages, rules
from wirelab.oracles.languages import Awkward
from wirelab.oracles.read_back import changes_on_purpose
from wirelab.oracles.records import altered_form, shows_text
from wirelab.oracles.registry import experiment
from wirelab.values.paths import leaves

_MOST_WORDS = 6  # of one program; each costs a dozen plays
_MOST_TEXTS = 3  # of one write, at the same cost
_MOST_READS = 4  # that are added to a program, to see its values
_WORD = "specimen"  # stands for the text that is varied in a generated program
# For a program of which each play costs a restart.
_ALL_AT_ONCE = Awkward(" ".join(each.text for each in languages.AWKWARD if each.is_plain_data), "awkward characters")
_CONTROL = f"{RUN_MARK} Aa! z"  # a server that makes slugs of its texts does not give this back either


@experiment(rank=-1)
def varied_values(explorer: Explorer) -> Iterator[Case]:
    for steps, words in _programs(explorer.model):
        if all(map(explorer.is_quick, steps)):
            for word in words:
                if flow := _Flow.find(explorer, steps, word):
                    yield from flow.cases()


def _programs(model: Model) -> Iterator[tuple[list[Step], list[str]]]:
    """Each with the words to vary in it: the user's programs, a query for each tool that takes SQL, and the writes."""
    for seed in model.seeds:
        texts = [value for step in seed for _, value in leaves(step.arguments) if isinstance(value, str)]
        words = dict.fromkeys(word for text in texts for word in languages.words_to_vary(MARK.sub("", text)))
        reads = [step for step in bound_to(seed, model.working.values()) if step.operation.reads] + model.surveys
        yield [*seed, *(read.again() for read in reads[:_MOST_READS])], list(islice(words, _MOST_WORDS))
    queries = {
        step.operation: step.with_arguments(put(step.arguments, where, f"SELECT '{_WORD}' AS v"))
        for program in model.programs
        for step in program
        for where, value in leaves(step.arguments)
        if languages.is_query(value)
    }
    yield from ((with_setup([query]), [_WORD]) for query in queries.values())
    for operation, readers in model.readers.items():
        writer = model.marked(model.working[operation])
        reads = [read for read in readers.all if read.key in readers.showing][:2]
        for owner, where in _texts_of(writer)[:_MOST_TEXTS] if reads else ():
            steps = with_setup([writer, *reads])
            yield [_with_word(step, owner, where) for step in steps], [_WORD]


def _texts_of(writer: Step) -> list[tuple[Step, Any]]:
    """The free texts that a write sends, its own or an earlier step's, each as that step and its place there."""
    own = [(writer, where) for where, value in leaves(writer.arguments) if MARK.fullmatch(str(value))]
    taken = [(ref.step, ref.where[1:]) for ref in writer.refs.values() if ref.where[:1] == (SENT,)]
    return own[::-1] + [pair for pair in taken if MARK.fullmatch(str(dict(leaves(pair[0].arguments)).get(pair[1])))]


def _with_word(step: Step, owner: Step, where: Any) -> Step:
    """With a word in place of that text, and of each reference to it."""
    if step.key is owner.key:
        return step.with_arguments(put(step.arguments, where, _WORD))
    same = [at for at, ref in step.refs.items() if ref.step.key is owner.key and ref.where == (SENT, *where)]
    return step.with_arguments(mapped(step.arguments, lambda leaf: _WORD if _is_at(leaf, step, same) else leaf))


def _is_at(leaf: Any, step: Step, places: Sequence[Any]) -> bool:
    return isinstance(leaf, Ref) and any(step.refs[place] is leaf for place in places)


def _swapped(step: Step, word: str, value: str) -> Step:
    arguments = mapped(step.arguments, lambda leaf: languages.swapped(leaf, word, value) if type(leaf) is str else leaf)
    return step.with_arguments(arguments) if arguments != step.arguments else step


@dataclass(frozen=True)
class _Flow:
    """A word of a program that goes into the server as data, and comes out again."""

    steps: list[Step]
    word: str
    senders: list[Step]
    showers: list[Step]  # those whose result had the control, whole
    fresh: bool  # the program can be played only once on the same data

    @classmethod
    def find(cls, explorer: Explorer, steps: list[Step], word: str) -> "_Flow | None":
        control = [_swapped(step, word, _CONTROL) for step in steps]
        senders = [step for step, version in zip(steps, control, strict=True) if version is not step]
        if not senders or any(step.operation.misfit(example_of(step.arguments)) for step in control):
            return None
        for fresh in (False, True) if explorer.can_refresh and word != _WORD else (False,):
            if not fresh:
                explorer.play(control)  # it may work only once
            trace = explorer.play(control, fresh)
            value = _CONTROL.replace(RUN_MARK, trace.run_mark)
            showers = [result.step.key for result in trace.new if result.worked and not altered_form(value, result)]
            showers = [key for key in showers if trace[key].shows(trace.run_mark)]
            if showers and trace.worked(*senders):
                last = [step.key for step in steps].index(showers[-1])
                return cls(steps[: last + 1], word, senders, [step for step in steps if step.key in showers], fresh)
            if trace.worked(*steps):
                break
        return None

    def cases(self) -> Iterator[Case]:
        texts = {where: text for where, text in leaves(self.senders[0].arguments) if self.word in str(text)}
        is_sql = any(map(languages.is_sql, texts.values()))
        for awkward in languages.IN_SQL if is_sql else [_ALL_AT_ONCE] if self.fresh else languages.AWKWARD:
            value = f"{RUN_MARK} {awkward.text} z"
            steps = [_swapped(step, self.word, value) for step in self.steps]
            case = self._case(steps, partial(self._kept, awkward=awkward, is_sql=is_sql))
            yield replace(case, control=[_swapped(step, self.word, _CONTROL) for step in self.senders])
        schemas = " ".join(f"{where[0]} {self.senders[0].operation.properties.get(str(where[0]))}" for where in texts)
        is_markdown = "markdown" in schemas.lower() and not any(
            f"# {self.word}" in str(text) for text in texts.values()
        )
        is_changed_later = any(step.operation.writes for step in self.steps[self.steps.index(self.senders[0]) + 1 :])
        for around in languages.IN_MARKDOWN if is_markdown else languages.IN_A_FILE if is_changed_later else ():
            first, value = self.senders[0], around.replace("@@", RUN_MARK)
            steps = [_swapped(step, self.word, value if step is first else RUN_MARK) for step in self.steps]
            yield self._case(steps, self._found if is_markdown else lambda _: iter(()))  # the files have an oracle
        yield from self._elsewhere_on_a_sheet()

    def _case(self, steps: list[Step], judge: Callable[[Trace], Iterator[Problem]]) -> Case:
        pivot = next(step for step in steps if step.key is self.senders[0].key)
        return Case(steps, pivot, judge, fresh=self.fresh, is_minimal=True)

    def _elsewhere_on_a_sheet(self) -> Iterator[Case]:
        """What is written to other cells than the default ones is still found by a read that names no cells."""
        writer, plain = self.senders[0], [_swapped(step, self.word, RUN_MARK) for step in self.steps]
        if any(languages.is_cells(value) for step in self.steps for _, value in leaves(step.arguments)):
            return
        for name, schema in writer.operation.properties.items():
            if isinstance(schema, dict) and languages.is_cells(schema.get("default")):
                moved = [s.with_arguments(s.arguments | {name: "C3"}) if s.key is writer.key else s for s in plain]
                yield replace(self._case(moved, self._found), fresh=True)

    def _kept(self, trace: Trace, awkward: Awkward, is_sql: bool) -> Iterator[Problem]:
        first, control = trace.get(self.senders[0].key), _CONTROL.replace(RUN_MARK, trace.run_mark)
        value = control if first and control in str(first.sent) else f"{trace.run_mark} {awkward.text} z"
        if first and first.refused and is_sql:
            yield self._literal_refused(first, awkward)
        if not (sent := trace.worked(*self.senders)):
            return
        writer = next((result for result in reversed(sent) if result.operation.writes), sent[0])
        # A call's own answer may be a summary, so it counts only if nothing else shows the value.
        showers = [step for step in self.showers if step not in self.senders] or self.showers[-1:]
        for result in trace.of(*showers) or ():
            if is_sql and "'" in value and result.shows(value.replace("'", "''")):
                continue  # it repeats the statement, as a query's plan does
            if got := altered_form(value, result):
                what, keys = f"gives {show_json(got, 80)}", shows_text(value)
            elif self._has_lost_it(trace, result):
                what, keys = f"has nothing of it: {one_line(result.text, 80)}", text_has(trace.run_mark)
            else:
                continue
            # A name may have to suit a file system or a URL.
            is_sure = awkward.is_plain_data and len(sent) == 1 and not changes_on_purpose(writer.operation)
            message = f"{writer.operation.label} took {show_json(value, 80)}, but {result.operation.label} {what}"
            yield Problem(rules.READ_BACK, result, message, keys, "value", writer.operation, is_observed=is_sure)
            return

    def _has_lost_it(self, trace: Trace, read: Result) -> bool:
        """Only a read of one thing, by the id that it was given, must show it. A list or a search may pass it over."""
        before = list(takewhile(lambda result: result is not read, trace.new))
        is_by_id = read.step.takes_from_a_result and read.operation.role is not Role.LIST
        is_a_sender = any(step.key is read.step.key for step in self.senders)
        # Any other refusal may be on purpose, as when a template has a placeholder with no value.
        lacks_it = not read.shows(trace.run_mark) if read.worked else bool(error_texts.NOT_THERE.search(read.text))
        return is_by_id and lacks_it and not is_a_sender and all(it.worked for it in before)

    def _literal_refused(self, result: Result, awkward: Awkward) -> Problem:
        """The database's complaint shows that the statement was cut up. Any other refusal may be caution."""
        what = f"SQL that has {awkward.what} inside a string: {one_line(result.text)}"
        is_cut_up = error_texts.is_a_syntax_error(result.text)
        message = f"{result.operation.label} refuses {what}"
        return Problem(rules.VALID_REFUSED, result, message, {}, "literal", is_observed=is_cut_up)

    def _found(self, trace: Trace) -> Iterator[Problem]:
        sent, reads = trace.worked(*self.senders), trace.worked(*(s for s in self.showers if s is not self.senders[0]))
        if sent and reads and not any(read.shows(trace.run_mark) for read in reads):
            message = f"{sent[0].operation.label} took {show_json(sent[0].sent, 200)}, but {reads[-1].operation.label}"
            keys, answer = text_has(trace.run_mark), one_line(reads[-1].text, 80)
            yield Problem(rules.READ_BACK, reads[-1], f"{message} lacks it: {answer}", keys, "lost", sent[0].operation)
