"""A search finds what it has been seen to hold: a piece of a line that it gave, and a file by the file's name."""

import os
import re
from collections.abc import Iterator
from functools import partial

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_has
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Json, Operation, Role, terms
from wirelab.explore.results import Result
from wirelab.explore.sandbox import FILE
from wirelab.explore.steps import Step, command, example_of, mark_for, marks_in, with_setup
from wirelab.oracles import rules
from wirelab.oracles.agreement import compared
from wirelab.oracles.records import view_of
from wirelab.oracles.registry import experiment
from wirelab.values.schemas import types_of

_SOUGHT = {"query", "q", "search", "keyword", "term", "pattern", "text", "glob"}
# Each flag by its words, with the value that switches on what it is listed for.
_LITERAL = {"regex": False, "regexp": False, "literal": True, "literal search": True, "fixed string": True}
_ANY_CASE = {"case sensitive": False, "match case": False, "ignore case": True, "case insensitive": True}
_HAS_A_SYNTAX = re.compile(r"regex|regular exp|glob|wildcard|syntax|operator|pattern|semantic|\bfts|lucene", re.I)
_OF_TEXT = re.compile(r"literal|substring|\btext\b|content", re.I)  # a search of names may show more than it looks at
_UP_TO_BRACKETS = r"[\w .:=-]{0,30}(?<=\w)(\([\w ,.:=]{1,40}\)|\[[\w ,.]{1,40}\])"
_WORD, _LINE = "quillon", "hilt = quillon(blade) + pommel\n"
_BY_NAME_ALONE = re.compile(r"file.?name.?(only|alone)|partial (file.?)?name|\bby (file.?)?name\b", re.I)


@experiment(rank=-1)
def searches(explorer: Explorer) -> Iterator[Case]:
    model = explorer.model
    for step in {step.operation: step for step in [*model.working.values(), *model.reach.examples]}.values():
        operation = step.operation
        is_a_search = operation.verb == "call" and (operation.named_role is Role.LIST or "grep" in operation.nouns)
        texts = [name for name, value in example_of(step.arguments).items() if isinstance(value, str)]
        sought = [name for name in texts if _SOUGHT & set(terms(name)[-1:])]
        if is_a_search and sought and explorer.is_quick(step):
            own = [*_within_lines(explorer, step, sought[0])]
            yield from own
            for other in () if own else _in_a_new_file(explorer, step, sought[0]):
                yield from _within_lines(explorer, other, sought[0])
            yield from _by_file_name(explorer, step, sought[0])


def _flag(operation: Operation, meanings: dict[str, bool]) -> Json:
    for name, schema in operation.properties.items():
        words = " ".join(word for word in terms(name) if word not in ("use", "is"))
        if words in meanings and {*types_of(schema, operation.schema)} - {"null"} == {"boolean"}:
            return {name: meanings[words]}
    return {}


def _in_a_new_file(explorer: Explorer, step: Step, name: str) -> list[Step]:
    """The search for a word of a file that is made for it."""
    if not (sandbox := explorer.model.knowledge.sandbox).files:
        return []
    file = mark_for(FILE) + next((it for it in sandbox.extensions if it in (".py", ".md")), ".txt")
    made = command(FILE, file, {"path": os.path.join(sandbox.folders()[0], file), "name": file, "text": _LINE})
    return [step.again(arguments=step.arguments | {name: _WORD}, after=(made, *step.after))]


def _within_lines(explorer: Explorer, step: Step, name: str) -> Iterator[Case]:
    """A made-up word will not do, as it is another each time."""
    operation, word = step.operation, step.arguments[name]
    if not (isinstance(word, str) and word.isalnum()) or marks_in(word):
        return
    usual = explorer.play(with_setup([step])).get(step.key)
    lines = "\n".join(map(str, view_of(usual).values())) if usual else ""
    literal, any_case = _flag(operation, _LITERAL), _flag(operation, _ANY_CASE)
    tries = [(any_case, word.swapcase(), word, "the text in another case")] if any_case else []
    if False in literal.values():
        tries += [(dict.fromkeys(literal, True), f"{word[:-1]}[{word[-1]}]", word, "the regular expression")]
    said = f"{name} {operation.entry.get('description')} {operation.said_of(name)}"
    piece = re.search(word + _UP_TO_BRACKETS, lines)
    if piece and (literal or (_OF_TEXT.search(said) and not _HAS_A_SYNTAX.search(said))):
        tries += [(literal, piece[0], piece[0], "the literal text")]
    for flag, text, hit, what in tries:
        # A result may repeat the query, so a hit is known by the other words of its line.
        hits = re.findall(rf".{{0,40}}{re.escape(hit)}.{{0,40}}", lines)
        words = ([it for it in re.findall(r"\b[^\W\d]{3,}", line) if it not in hit] for line in hits)
        if others := next(filter(None, words), None):
            judge = partial(_still_found, name, flag, what, others)
            yield compared([], step, [step.arguments | flag | {name: text}], judge)


def _still_found(name: str, flag: Json, what: str, words: list[str], usual: Result, got: Result) -> Iterator[Problem]:
    if got.worked and all(map(usual.shows, words)) and not any(map(got.shows, words)):
        said = f"does not find {what} {show_json(got.sent[name], 80)}{f' with {show_json(flag)}' if flag else ''}"
        message = f"{got.operation.label} {said}, though it gives that line for {show_json(usual.sent[name], 80)}"
        yield Problem(rules.ANSWERS_DIFFER, got, message, text_has(words[0]), what)


def _by_file_name(explorer: Explorer, step: Step, name: str) -> Iterator[Case]:
    """A glob with no folder in it may fairly mean the top one, so this needs the description's promise."""
    sandbox = explorer.model.knowledge.sandbox
    if not _BY_NAME_ALONE.search(f"{step.operation.entry.get('description')} {step.operation.said_of(name)}"):
        return
    files = [path for path in sandbox.existing if not path.endswith("/")]
    for path in sorted(files, key=lambda path: -path.count("/"))[:1]:
        folder, file = os.path.basename(os.path.dirname(path)), os.path.basename(path)
        anywhere = step.with_arguments(step.arguments | {name: f"**/{file}"})
        yield compared([], anywhere, [step.arguments | {name: file}], partial(_found_by_name, folder, file))


def _found_by_name(folder: str, file: str, anywhere: Result, bare: Result) -> Iterator[Problem]:
    if anywhere.shows(path := f"{folder}/{file}") and bare.worked and not bare.shows(path):
        what = f"says that it finds files by name, but finds {one_line(path)} only with **/ before the name"
        yield Problem(rules.ANSWERS_DIFFER, bare, f"{bare.operation.label} {what}", text_has(path), "file name")
