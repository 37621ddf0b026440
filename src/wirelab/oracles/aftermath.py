"""What a second write leaves behind: nothing after a dry run, no old text after an overwrite, no stale index."""

import re
from collections.abc import Iterator
from dataclasses import replace

from wirelab._util.source import key_of
from wirelab.explore.cases import Case, Problem, text_has, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Readers
from wirelab.explore.operations import Role, terms
from wirelab.explore.results import Trace
from wirelab.explore.steps import MARK, SENT, Ref, Step, mark_for, put, with_setup
from wirelab.explore.texts import names_a_handle
from wirelab.oracles import rules
from wirelab.oracles.overlap import has_number, numbers_in
from wirelab.oracles.read_back import DRY_RUN, UPDATES
from wirelab.oracles.records import items_in
from wirelab.oracles.registry import experiment
from wirelab.oracles.relations import unchanged
from wirelab.protocol.json_schema import is_number
from wirelab.protocol.wire.codec import dig
from wirelab.values.paths import path_of, walk

_REPLACES = {"write", "save", "set", "put", "upsert"}
_KEEPS_VERSIONS = re.compile(r"append|version|histor|merge|revision|\badds?\b", re.I)
_ONLY_SOME = re.compile(r"only|active|open|publi|available|approved|supported|recent|latest|top|\d", re.I)
_COUNTS = {"count", "total", "size", "num"}
_NEVER_FALLS = re.compile(r"creat|add|ever|next|last|all.?time|delet|remov|call|request|operation|soft|trash", re.I)


@experiment()
def aftermath_cases(explorer: Explorer) -> Iterator[Case]:
    relations = explorer.model
    for step in relations.working.values():
        if not step.operation.writes or not (thing := relations.thing_of(step)):
            continue
        maker, readers = thing
        yield from _dry_runs(relations.fullest_of(step), readers)
        yield from _strangers(maker, relations.fullest_of(step), readers)
        if step is maker:
            yield from _overwrites(relations.fullest_of(step), readers)
            yield from _listings(step, relations.surveys) if step.operation.role is Role.MAKE else ()
        elif step.operation.role is Role.REMOVE and step.operation.nouns <= maker.operation.nouns:
            yield from _counts(maker, step, relations.surveys)
        elif UPDATES & set(terms(step.operation.name)):
            yield from _searches(maker, relations.fullest_of(step), readers)


def _dry_runs(step: Step, readers: Readers) -> Iterator[Case]:
    name = next((name for name in step.operation.properties if DRY_RUN.search(name)), None)
    if not name or "boolean" not in str(step.operation.properties[name]):
        return
    act = step.again(arguments=step.arguments | {name: True})
    reads = [one for one in readers.all if one.key in readers.steady and not one.depends_on(step)]
    pairs = [(one.again(), one.again()) for one in reads]

    def relation(trace: Trace) -> Iterator[Problem]:
        for pair in pairs:
            if all(one.key in trace for one in (act, *pair)):
                done, before, after = (trace[one.key] for one in (act, *pair))
                yield from unchanged(rules.SIDE_EFFECT, done, before, after, f"was given '{name}', but changed")

    steps = [*act.setup, *(pair[0] for pair in pairs), act, *(pair[1] for pair in pairs)]
    yield Case(with_setup(steps), act, relation, is_minimal=True)


def _strangers(maker: Step, step: Step, readers: Readers) -> Iterator[Case]:
    """A call that names a thing which does not exist leaves alone the one that does."""
    refs = [(where, ref) for where, ref in step.refs.items() if ref.step.key is maker.key]
    reads = [one for one in readers.own if one.key in readers.steady and one.operation.role is Role.READ]
    if len(refs) != 1 or not reads or not names_a_handle(key_of(refs[0][0])):
        return
    where, known = refs[0][0], refs[0][1].example
    unknown = 999_999 if type(known) is int else re.sub(r"\d+$", "999999", known) if isinstance(known, str) else None
    if unknown is None or (unknown == known and not MARK.search(str(known))):
        return
    act = step.again(arguments=put(step.arguments, where, unknown))
    before, after = reads[0].again(), reads[0].again()

    def relation(trace: Trace) -> Iterator[Problem]:
        if all(one.key in trace for one in (maker, act, before, after)):
            results = trace[act.key], trace[before.key], trace[after.key]
            if str(walk(results[0].sent, where)) != str(refs[0][1].value_in(trace[maker.key].document)):
                yield from unchanged(rules.SIDE_EFFECT, *results, "was given a thing that does not exist, but changed")

    yield Case(with_setup([maker, before, act, after]), act, relation)


def _overwrites(writer: Step, readers: Readers) -> Iterator[Case]:
    """A long text is stored and read, and then a short one under the same name."""
    operation = writer.operation
    if not _REPLACES & set(terms(operation.name)) or _KEEPS_VERSIONS.search(str(dig(operation.entry, "description"))):
        return
    for read in (one for one in readers.own if one.operation.role is Role.READ and one.key in readers.showing):
        names = {ref.where[1]: ref for ref in read.refs.values() if ref.step.key is writer.key and ref.where[0] == SENT}
        texts = [name for name, value in writer.arguments.items() if name not in names and MARK.fullmatch(str(value))]
        if names and texts:
            long = writer.with_arguments(writer.arguments | {texts[0]: f"{mark_for(1)} and {mark_for(2)}"})
            same = {str(name): Ref(writer, (SENT, name), None) for name in names}
            yield _overwrite(long, writer.again(arguments=writer.arguments | same), texts[0], read)


def _overwrite(long: Step, short: Step, name: str, read: Step) -> Case:
    before, after = read.again(), read.again()

    def relation(trace: Trace) -> Iterator[Problem]:
        if not all(one.key in trace and trace[one.key].worked for one in (long, before, short, after)):
            return
        old, new = (MARK.findall(str(trace[one.key].sent[name])) for one in (long, short))
        first, second = trace[before.key], trace[after.key]
        if all(map(first.shows, old)) and (second.shows(old[1]) and not second.shows(old[0])):
            what, keys = "still shows the end of the old one", text_lacks(old[1])
        elif all(map(first.shows, old)) and not second.shows(new[0]):
            what, keys = "does not show it", text_has(new[0])
        else:
            return
        message = f"{short.operation.label} took a new '{name}', but {after.operation.label} {what}"
        yield Problem(rules.READ_BACK, second, message, keys, culprit=short.operation)

    return Case(with_setup([long, before, short, after]), short, relation, is_minimal=True)


def _listings(maker: Step, surveys: list[Step]) -> Iterator[Case]:
    """The short, unfiltered list of some things changes when one more is made."""
    for lister in (one for one in surveys if one.operation.role is Role.LIST and not one.arguments):
        operation = lister.operation
        has_filter = any(not is_number(dig(one, "default") or 0) for one in operation.properties.values())
        is_partial = has_filter or _ONLY_SOME.search(str(dig(operation.entry, "description")))
        if operation.nouns and operation.nouns == maker.operation.nouns and not is_partial:
            yield _listing(maker, lister.again(), lister.again(pause=0.1))


def _listing(maker: Step, before: Step, after: Step) -> Case:
    def relation(trace: Trace) -> Iterator[Problem]:
        if all(one.key in trace and trace[one.key].worked for one in (maker, before, after)) and trace[maker.key].marks:
            first, second = trace[before.key], trace[after.key]
            if first.text == second.text and (listed := items_in(second)) and len(listed[1]) < 5:
                message = f"{maker.operation.label} succeeded, but {after.operation.label} does not list the new thing"
                keys = {"match": {path_of(listed[0]): {"minItems": len(listed[1]) + 1}}}
                yield Problem(rules.READ_BACK, second, message, keys)

    return Case(with_setup([*maker.setup, before, maker, after]), maker, relation, is_minimal=True)


def _searches(maker: Step, update: Step, readers: Readers) -> Iterator[Case]:
    """A search that finds a thing by a word of its own finds it by the word that replaces it."""
    for search in (one for one in readers.own if one.operation.role is Role.LIST and one.key in readers.showing):
        for where, ref in search.refs.items():
            field = ref.where[1:] if ref.step.key is maker.key and ref.where[0] == SENT else ()
            names = [name for name in update.arguments if field in ((name,), (name.removeprefix("new_"),))]
            if names and isinstance(text := update.arguments[names[0]], str) and MARK.fullmatch(text):
                renamed = replace(ref, step=update, where=(SENT, names[0]))
                yield _search(update, search.again(), search.again(arguments=put(search.arguments, where, renamed)))


def _search(update: Step, before: Step, after: Step) -> Case:
    def relation(trace: Trace) -> Iterator[Problem]:
        if all(one.key in trace and trace[one.key].worked for one in (update, before, after)):
            found, word = trace[after.key], MARK.findall(str(trace[after.key].sent))[0]
            if not found.shows(word):
                message = f"{update.operation.label} succeeded, but {after.operation.label} does not find the new text"
                yield Problem(rules.READ_BACK, found, message, text_has(word), culprit=update.operation)

    return Case(with_setup([before, update, after]), update, relation, is_minimal=True)


def _counts(maker: Step, remover: Step, surveys: list[Step]) -> Iterator[Case]:
    """A count that rises by one when a thing is made falls again when it is removed."""
    rounds = [[one.again() for _ in range(4)] for one in surveys[:6] if not one.arguments]

    def relation(trace: Trace) -> Iterator[Problem]:
        for looks in rounds:
            if not all(one.key in trace and trace[one.key].worked for one in (*looks, remover)):
                continue
            last = trace[looks[-1].key]
            idle, start, made, left = (numbers_in(trace[one.key]) for one in looks)
            for where, number in start.items():
                words = f"{key_of(where)} {last.operation.name} {dig(remover.operation.entry, 'description')}"
                is_a_count = len(where) == 2 and (_COUNTS | maker.operation.nouns) & set(terms(key_of(where)))
                is_stuck = idle.get(where) == number and made.get(where) == left.get(where) == number + 1
                if is_a_count and is_stuck and not _NEVER_FALLS.search(re.sub(r"(?i) (delet|remov)\w+", "", words)):
                    what = f"{path_of(where)} of {last.operation.label} still counts the thing"
                    message, keys = f"{remover.operation.label} succeeded, but {what}", has_number(where, number)
                    if where[0] == "json":
                        keys = {"expect": {path_of(where): Ref(looks[1], where, None)}}
                    yield Problem(rules.NOT_REMOVED, last, message, keys, culprit=remover.operation)

    idle, start, made, left = ([looks[number] for looks in rounds] for number in range(4))
    if rounds:
        steps = [*maker.setup, *idle, *start, maker, *made, remover, *left]
        yield Case(with_setup(steps), remover, relation, is_minimal=True)
