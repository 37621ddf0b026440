"""Gives each tool that takes a text file the files that people really have.

A call that works is pointed at a plain sample, which is the control. It then gets the same text saved in other ways and
under other names, and texts that parsers stumble over. The oracles of calls and of changed files judge those too.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from wirelab._util.text import one_line, show_json
from wirelab.explore.cases import Case, Problem, text_has, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.operations import Role
from wirelab.explore.results import Result, Trace
from wirelab.explore.sandbox import FILE, as_content
from wirelab.explore.steps import MARK, SENT, Ref, Step, command, example_of, mapped, mark_for, put, with_setup
from wirelab.oracles import rules
from wirelab.oracles.records import view_of
from wirelab.oracles.registry import experiment
from wirelab.values.paths import leaves, path_of
from wirelab.values.sample_files import SAMPLES

_WORD = "specimen"  # is in every sample, and stands for each text that the call looks for
_MOST_FOLDERS = 3  # in which a relative path is looked for
_MOST_SURVEYS = 12
# A parser turns these into a date or a number, and writes them back in another way.
_FRAGILE = {"born": "2026-03-16", "release": "1.10", "postcode": "01234", "serial": "9007199254740993"}
_FRAGILE_LINES = "".join(f"{key}: {value}\n" for key, value in _FRAGILE.items())
_ODD_TEXTS = {
    ".md": (
        f"---\n{_FRAGILE_LINES}---\n@@\n",
        "---\ntitle: 2026\ntags: [one, 7, null]\naliases:\n---\n@@\n",
        "---\ntags: one\n---\n@@\n\n---\n\n```\n# no heading\n```\n",
        "---\ntitle: a: [\n---\n@@\n",
    ),
    ".yaml": (f"{_FRAGILE_LINES}name: @@\n", "- @@\n- null\n", "name: @@\n---\nname: second\n"),
    ".json": (f'{{"serial": {_FRAGILE["serial"]}, "name": "@@"}}\n', '[null, "@@"]\n', '{"name": "@@"'),
    ".csv": ('name,amount\n"@@, ""a""\nb",\nshort\n', "name,amount\n", "name,name\n@@,007\n"),
    ".py": ("async def @@(a, /, *, b: int = 1):\n    return lambda: a\n", "def @@(:\n"),
}
_SAME_TEXTS: dict[str, Callable[[str], str]] = {
    "Windows line endings": lambda text: text.replace("\n", "\r\n"),
    "a byte order mark": lambda text: f"\ufeff{text}",
}
_ODD_NAMES = (" é漢 (1)", " [a] 50% #1 v1.2")
_DENIED = re.compile(r"denied|EACCES|EPERM|no permission", re.I)
# Starting a program in a folder that does not exist fails as starting one that is not installed does.
_NO_PROGRAM = re.compile(r"(command|executable) not found|is (not )?installed|spawn \S+ ENOENT", re.I)
_NOT_THERE = re.compile(r"not.?found|exist|no such|ENOENT", re.I)
_MOST_KINDS = 8
_LANGUAGES = {".py": "python", ".js": "javascript", ".jsx": "react", ".ts": "typescript", ".tsx": "react", ".go": "go"}
_LANGUAGES |= {".rs": "rust", ".java": "java", ".kt": "kotlin", ".cs": "c#", ".c": "c", ".cpp": "c", ".rb": "ruby"}
_BLAMES_THE_FILE = re.compile(
    r"support|\bonly\b|must|expected|\bnot an? |syntax ?error|invalid (syntax|file)|extension|file type|detect"
    r"|not (available|implemented) for|unknown lang|no such file|file not found"
    r"|does not exist|\bno \w+( \w+)? (for|found|available|configured)",
    re.I,
)


@dataclass(frozen=True)
class _FileCall:
    """A working call, and the argument of it that names a file."""

    step: Step
    where: Any
    extension: str
    folder: str
    is_relative: bool

    def file(self, content: str | bytes, ending: str = "") -> Step:
        """`@@` in the content stands for the texts of the call, one of which it may be looking for."""
        own = [text for _, text in leaves(self.step.arguments) if isinstance(text, str) and text.isalnum()]
        words = " ".join([_WORD, *(text for text in own if not MARK.search(text))])
        data = content if isinstance(content, bytes) else content.encode()
        data = data.replace(b"@@", (_WORD if self.extension == ".py" else words).encode())
        name = mark_for(FILE) + ending + self.extension
        return command(FILE, self.extension, {"path": os.path.join(self.folder, name), "name": name} | as_content(data))

    def on(self, file: Step) -> Step:
        """The call with that file. What it took from the call that made its usual file is now a word of this one."""
        usual, key = dict(leaves(self.step.arguments))[self.where], "name" if self.is_relative else "path"
        maker = usual.step.key if isinstance(usual, Ref) else None
        arguments = mapped(
            self.step.arguments, lambda it: _WORD if isinstance(it, Ref) and it.step.key is maker else it
        )
        return self.step.again(arguments=put(arguments, self.where, Ref(file, (SENT, key), file.arguments[key])))

    def case(self, file: Step, judge: Callable[[Result], Iterator[Problem]] = lambda _: iter(())) -> Case:
        call = self.on(file)
        return Case(with_setup([call]), call, lambda trace: judge(trace.pivot) if trace.pivot else (), is_minimal=True)

    def compared(self, file: Step, what: str) -> Case:
        """With a file that means the same as the plain sample."""
        plain, other = self.on(self.file(SAMPLES[self.extension])), self.on(file)
        return Case(with_setup([plain, other]), other, partial(_same_answer, plain, what), is_minimal=True)


@experiment(rank=-1)
def awkward_files(explorer: Explorer) -> Iterator[Case]:
    model, calls = explorer.model, list(_file_calls(explorer))
    for call in calls:
        sample = SAMPLES[call.extension]
        for what, respell in _SAME_TEXTS.items():
            yield call.compared(call.file(respell(sample)), what)
        for ending in _ODD_NAMES:
            yield call.compared(call.file(sample, ending), f"{show_json(ending)} in its name")
        for content in _odd_contents(call.extension):
            yield call.case(call.file(content), _values_stay)
    # A tool that goes through a folder meets them all.
    reads = [step for step in model.working.values() if step.operation.reads and explorer.is_quick(step)]
    reads = [read for read in reads if not any(call.step is read for call in calls)][:_MOST_SURVEYS]
    for call in {(call.folder, call.extension): call for call in calls}.values():
        files = [call.file(content) for content in _odd_contents(call.extension)]
        files += [call.file(SAMPLES[call.extension], ending) for ending in _ODD_NAMES]
        yield Case(with_setup([*files, *(read.again() for read in reads)]))
    if calls:
        explorer.refresh(always=True)  # or they would be blamed on whatever came next


def _odd_contents(extension: str) -> list[str | bytes]:
    latin = SAMPLES[extension].replace("@@", "@@é").encode("latin-1")
    return [*_ODD_TEXTS.get(extension, ()), "", SAMPLES[extension].rstrip("\n"), latin]


def _file_calls(explorer: Explorer) -> Iterator[_FileCall]:
    """Those that work on a plain sample and are refused without it, so that they do read the file."""
    sandbox = explorer.model.knowledge.sandbox
    for step in explorer.model.working.values() if sandbox.files and explorer.can_refresh else ():
        for where, path in _paths_in(step)[:1] if explorer.is_quick(step) else ():
            extension, is_relative = os.path.splitext(path)[1], not os.path.isabs(path)
            folders = sandbox.folders()[:_MOST_FOLDERS] if is_relative else [os.path.dirname(path)]
            for folder in folders if extension in SAMPLES else ():
                call = _FileCall(step, where, extension, folder, is_relative)
                missing = step.again(arguments=put(step.arguments, where, _beside(path)))
                plain = call.on(call.file(SAMPLES[extension]))
                trace = explorer.play(with_setup([missing, plain]))
                if trace.worked(plain) and not trace.worked(missing):
                    yield call
                    break


def _paths_in(step: Step) -> list[tuple[Any, str]]:
    texts = ((where, text) for where, text in leaves(example_of(step.arguments)) if isinstance(text, str))
    return [(where, text) for where, text in texts if os.path.isabs(text) or os.path.splitext(text)[1] in SAMPLES]


def _beside(path: str) -> str:
    """A path that does not exist: beside a file, or inside a folder."""
    extension = os.path.splitext(path)[1]
    return os.path.join(os.path.dirname(path) if extension else path, mark_for("missing") + extension)


def _same_answer(plain: Step, what: str, trace: Trace) -> Iterator[Problem]:
    usual, other = trace.get(plain.key), trace.pivot
    if not (usual and other and usual.worked):
        return
    start, old, new = f"given a file with {what}, {other.operation.label}", view_of(usual), view_of(other)
    if other.refused and not other.operation.misfit(other.sent) and _NOT_THERE.search(other.text):
        message = f"{start} does not find what it finds otherwise: {one_line(other.text)}"
        yield Problem(rules.ANSWERS_DIFFER, other, message, {}, what, root=what)
    elif other.worked and usual.shows(_WORD) and not other.shows(_WORD):
        yield Problem(rules.ANSWERS_DIFFER, other, f"{start} leaves out its text", text_has(_WORD), what, root=what)
    elif other.worked:
        # Only a value from the file counts: a size or a hash is bound to differ.
        taken = (where for where, value in old.items() if str(value).isalpha() and f" {value}" in SAMPLES[".md"])
        for where in [where for where in taken if new.get(where) != old[where]][:1]:
            message = f"{start} does not give {show_json(old[where])} at {path_of(where)}, as it does otherwise"
            keys = {"expect": {path_of(where): old[where]}}
            yield Problem(rules.ANSWERS_DIFFER, other, message, keys, what, root=what)


def _values_stay(result: Result) -> Iterator[Problem]:
    """An edit leaves alone the fields that it was not given."""
    for change in (result.changed or {}).values() if result.worked else ():
        before, after = ((content or b"").decode(errors="replace") for content in (change.before, change.after))
        for key, value in _FRAGILE.items():
            now = re.search(rf"""\b{key}"?: ?["']?([\w:.+-]+)""", after)
            if now and value in before and now[1] != value:
                what = f"was not given '{key}', but changed it in the file from {value} to {one_line(now[1])}"
                keys = {"absent": [f"$.files[?search(@.after, '{key}.?: ?.?{now[1].replace('+', '.')}[^0-9]')]"]}
                message = f"{result.operation.label} {what}"
                yield Problem(rules.SIDE_EFFECT, result, message, keys, "other fields", root="rewritten fields")
                return


@experiment(rank=-1)
def files_of_other_kinds(explorer: Explorer) -> Iterator[Case]:
    """A tool that takes one of the server's files gets one of each other kind that is there."""
    model, existing = explorer.model, explorer.model.knowledge.sandbox.existing
    for step in {step.operation: step for step in [*model.working.values(), *model.reach.examples]}.values():
        is_a_read = step.operation.named_role in (Role.READ, Role.LIST, Role.OTHER) and step.operation.verb == "call"
        for where, path in leaves(example_of(step.arguments)) if is_a_read and explorer.is_quick(step) else ():
            given = step.refs[where].step.arguments.get("path") if where in step.refs else None
            whole = next((it for it in [given, *existing] if f"/{it}".endswith(f"/{path}")), None)
            if not (isinstance(path, str) and isinstance(whole, str) and (extension := os.path.splitext(path)[1])):
                continue
            root = whole.removesuffix(path)
            kinds = {os.path.splitext(it)[1]: it for it in reversed(existing) if it.startswith(root)}
            for kind in [kind for kind in reversed(kinds) if kind not in ("", extension)][:_MOST_KINDS]:
                other = step.again(arguments=put(step.arguments, where, kinds[kind].removeprefix(root)))
                yield Case(
                    with_setup([step, other]), other, partial(_kind_fails, step, extension, kind), is_minimal=True
                )


def _kind_fails(usual: Step, extension: str, kind: str, trace: Trace) -> Iterator[Problem]:
    """A tool for source code, whose description names no language, may refuse one. But then it says so."""
    result, said = trace.pivot, f"{usual.operation.name} {usual.operation.entry.get('description')}"
    if not (result and result.refused and trace.worked(usual) and {extension, kind} <= _LANGUAGES.keys()):
        return
    is_for_one = re.search(rf"(?<![a-z])({_LANGUAGES[extension]}|{extension[1:]})(?![a-z])", said, re.I)
    if not is_for_one and not _BLAMES_THE_FILE.search(result.text):
        what = f"works on a {extension} file, but fails on a {kind} file: {one_line(result.text)}"
        yield Problem(rules.VALID_REFUSED, result, f"{usual.operation.label} {what}", {}, kind)


@experiment(rank=-1)
def missing_files(explorer: Explorer) -> Iterator[Case]:
    """A path that is not there, in a folder that the tool does use, is not blamed on rights or on a missing program."""

    def judge(usual: Step, trace: Trace) -> Iterator[Problem]:
        if not (result := trace.pivot) or result.is_lost or not trace.worked(usual):
            return
        denial = None if _NOT_THERE.search(result.text) or result.operation.writes else _DENIED.search(result.text)
        if found := denial or (result.refused and _NO_PROGRAM.search(result.text)):
            message = f"{result.operation.label} says of a path that does not exist: {one_line(result.text)}"
            yield Problem(rules.MISLEADING, result, message, text_lacks(found[0]), root=found[0])

    for step in map(explorer.model.fullest_of, explorer.model.working.values()):
        for where, path in _paths_in(step)[:1] if explorer.is_quick(step) else ():
            if os.path.isabs(path) and explorer.model.knowledge.sandbox.holds(path):
                missing = step.again(arguments=put(step.arguments, where, _beside(path)))
                yield Case(with_setup([missing, step]), missing, partial(judge, step), is_minimal=True)
