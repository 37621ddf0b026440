"""Overlapping writes are all kept: the same calls are sent at once and then one by one, and the effects compared."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from wirelab._util.source import Where, key_of
from wirelab.explore.cases import Case, Problem, text_has
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Readers
from wirelab.explore.operations import Json, Role, terms
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import INDEX, MARK, SENT, Ref, Step, copied, mapped, marks_in, put, together, with_setup
from wirelab.oracles import rules
from wirelab.oracles.records import items_in, structure_of
from wirelab.oracles.registry import experiment
from wirelab.protocol.json_schema import is_number
from wirelab.values.paths import leaves, path_of, walk
from wirelab.values.varying import changes_by_itself

COPIES = 8
_SETTLING = 0.05  # seconds, for a server that finishes a write after it has replied
_NUMBER = re.compile(r"(?<![\w.:-])-?\d+(?:\.\d+)?(?![\w:-])")


@experiment()
def overlap_cases(explorer: Explorer) -> Iterator[Case]:
    for writer, readers in explorer.model.readers.items():
        step = explorer.model.working[writer]
        for case in _cases_of(step, explorer.model.fullest_of(step), readers):
            # If it is the same one by one, it is no race but the server's own way: the first few may be free.
            overlapping = [each for each in case.steps if each.copies > 1 or each.group]
            yield replace(case, control=[replace(each, in_turn=True, group=None) for each in overlapping])


def _cases_of(writer: Step, fullest: Step, readers: Readers) -> Iterator[Case]:
    reads = readers.all
    if edit := _edits(writer, readers):
        yield edit
    elif marks_in(writer.arguments):
        yield _distinct(writer, [read for read in reads if read.key in readers.showing and not read.depends_on(writer)])
    yield _counted(writer, [*reads, *(read for read in readers.others if read.operation.reads)])
    if writer.refs:
        yield _limited(writer, reads)
    for read in readers.own[:1]:
        if not read.depends_on(writer):
            yield from _other_fields(writer, fullest, read)
        elif read.key in readers.showing and read.takes_from_a_result:
            yield _own_ids(writer, read)


def _distinct(writer: Step, reads: list[Step]) -> Case:
    """Each copy stores a word of its own."""
    arguments = mapped(
        writer.arguments, lambda leaf: MARK.sub(rf"\g<0>{INDEX}", leaf) if isinstance(leaf, str) else leaf
    )
    at_once = writer.again(arguments=arguments, copies=COPIES)
    return _compared([], at_once, at_once.again(in_turn=True), reads)


def _edits(writer: Step, readers: Readers) -> Case | None:
    """For a tool that replaces one text by another, each copy replaces a line of its own in the same thing."""
    places = dict(leaves(writer.arguments))
    old = next((where for where in writer.refs if "old" in terms(key_of(where))), None)
    new = next((where for where in places if "new" in terms(key_of(where)) and isinstance(places[where], str)), None)
    if not old or not new or writer.refs[old].where[0] != SENT:
        return None
    source = writer.refs[old]
    lines = "".join(f"{word}{number}\n" for word in ("first", "second") for number in range(COPIES))
    maker = source.step.with_arguments(put(source.step.arguments, source.where[1:], lines))
    at_once, in_turn = (
        writer.again(
            arguments=put(put(writer.arguments, old, word + INDEX), new, places[new] + INDEX),
            copies=COPIES,
            in_turn=word == "second",
        )
        for word in ("first", "second")
    )
    return _compared([maker], at_once, in_turn, readers.own)


def _compared(start: list[Step], at_once: Step, in_turn: Step, reads: list[Step]) -> Case:
    pairs = [(read.again(pause=_SETTLING), read.again()) for read in reads]

    def relation(trace: Trace) -> Iterator[Problem]:
        fast, slow = trace.get(at_once.key), trace.get(in_turn.key)
        if not (fast and slow and fast.marks and all(copy.worked for copy in [*fast.copies, *slow.copies])):
            return
        words = [[f"{result.marks[0]}{number}" for number in range(COPIES)] for result in (fast, slow)]
        for first, second in ((trace.get(look.key), trace.get(other.key)) for look, other in pairs):
            if not (first and second and all(map(second.shows, words[1]))):
                continue
            kept = [word for word in words[0] if first.shows(word)]
            # A list that shows only so many things would lose some of these to those that came after.
            if 0 < len(kept) < COPIES and kept == [word for word in words[0] if second.shows(word)]:
                what = f"{first.operation.label} shows only {len(kept)} of them; one by one, none is lost"
                yield _lost(fast, first, what, text_has(*words[0]))
            elif _has_twice(first, words[0]) and not _has_twice(second, words[1]):
                keys = {"match": {"$.json..id": {"uniqueItems": True}}}
                yield _lost(fast, first, f"{first.operation.label} shows two of them with the same id", keys)

    steps = [*start, at_once, *(pair[0] for pair in pairs), in_turn, *(pair[1] for pair in pairs)]
    return Case(with_setup(steps), at_once, relation, is_minimal=True)


def _has_twice(read: Result, words: list[str]) -> bool:
    items = (items_in(read) or ((), []))[1]
    ids = [
        str(item["id"])
        for item in items
        if isinstance(item, dict) and "id" in item and any(w in str(item) for w in words)
    ]
    return len(set(ids)) < len(ids)


def _own_ids(maker: Step, read: Step) -> Case:
    """Each of two things that are made at once is found by the id that it was given."""
    makers = together(maker.again(), maker.again())
    reads = [read.pointed_at({maker.key: each}) for each in makers]

    def relation(trace: Trace) -> Iterator[Problem]:
        made, shown = trace.worked(*makers), trace.of(*reads)
        if not (made and shown) or made[0].marks == made[1].marks or shown[0].sent != shown[1].sent:
            return
        if not all(any(map(look.shows, result.marks)) for result, look in zip(made, shown, strict=True)):
            what = f"both got the same id, so {read.operation.label} shows only one of them"
            # Either may be the one that is kept, so the scenario asks only that the two reads differ.
            keys = {"match": {"$.text": {"not": {"const": Ref(reads[0], ("text",), shown[0].text)}}}}
            yield _lost(made[0], shown[1], what, keys, len(made))

    return Case(with_setup([*makers, *reads]), makers[0], relation, is_minimal=True)


def _other_fields(update: Step, fullest: Step, read: Step) -> Iterator[Case]:
    """Each call sets another field of one thing. Only those count that are kept one by one, in either order."""
    fields = [name for name, it in fullest.arguments.items() if marks_in(it) and name not in update.operation.required]
    if not fields[1:]:
        return
    rest = {name: value for name, value in update.arguments.items() if name not in fields}
    calls = [update.again(arguments=rest | {name: fullest.arguments[name]}) for name in fields[:COPIES]]
    look = read.again(pause=_SETTLING)
    start = [step for step in with_setup([*calls, look]) if step is not look and step not in calls]
    fast, forward, backward = (copied([*start, *order, look]) for order in (together(*calls), calls, calls[::-1]))

    def marks(results: list[Result]) -> dict[str, str]:
        taken = (result.sent for result in results[:-1] if result.worked)
        return {name: marks_in(sent[name])[0] for sent in taken for name in fields if name in sent}

    def kept(results: list[Result]) -> set[str]:
        return {name for name, mark in marks(results).items() if results[-1].shows(mark)}

    def relation(trace: Trace) -> Iterator[Problem]:
        at_once, first, second = (trace.of(*steps[len(start) :]) for steps in (fast, forward, backward))
        if not (at_once and first and second):
            return
        wanted, (write, shown) = kept(first) & kept(second) & marks(at_once).keys(), at_once[-2:]
        if wanted & kept(at_once) and wanted - kept(at_once):
            what = f"{shown.operation.label} lacks some of the fields that they set; one by one, none is lost"
            keys = text_has(*(mark for name, mark in marks(at_once).items() if name in wanted))
            problem = _lost(write, shown, what, keys, len(marks(at_once)))
            may_be_refusals = not _openings(at_once[:-1]) <= _openings([*first[:-1], *second[:-1]])
            # What the read shows may rest on the order, and an API may be the one that loses them.
            is_doubtful = may_be_refusals or kept(first) != kept(second) or any(write.upstream.values())
            yield replace(problem, is_doubtful=is_doubtful)

    yield Case([*fast, *forward, *backward], fast[-2], relation, is_minimal=True)


def _openings(results: list[Result]) -> set[tuple[str, ...]]:
    """The first words of each success. A conflict may be told in other words, and not flagged as an error."""
    return {tuple(re.findall(r"\b[A-Za-z]{2,}\b", MARK.sub("", it.text))[:2]) for it in results if it.worked}


def _counted(writer: Step, reads: list[Step]) -> Case:
    """The same call again and again moves a number by the same amount each time. Its own reply may show it."""
    same = writer.arguments
    for where, value in leaves(writer.arguments):
        same = put(same, where, Ref(writer, (SENT, *where), None)) if not isinstance(value, Ref) else same
    repeat = writer.again(arguments=same)
    bursts = [repeat.again(copies=COPIES, in_turn=number > 0) for number in range(3)]
    looks = [[read.again(pause=_SETTLING * (number == 1)) for number in range(4)] for read in reads or [repeat]]

    def relation(trace: Trace) -> Iterator[Problem]:
        if not all(sent.key in trace and all(copy.worked for copy in trace[sent.key].copies) for sent in bursts):
            return
        for results in ([trace[look.key] for look in row if look.key in trace] for row in looks):
            numbers = [_numbers_in(result) for result in results]
            for where in (
                numbers[0]
                if len(numbers) == 4 and all(reading.keys() == numbers[0].keys() for reading in numbers)
                else ()
            ):
                start, fast, slow, last = (reading[where] for reading in numbers)
                rise = round(slow - fast, 6)
                is_steady = rise == round(last - slow, 6) and round(rise * 100) % (COPIES + (not reads)) == 0
                if is_steady and 0 <= round(fast - start, 6) / (rise or -1) < 1 and rise and abs(rise) >= 0.08:
                    name = "a number in its text" if where[0] == "text" else path_of(where)
                    what = f"{name} of {results[1].operation.label} moved by {fast - start:g}; one by one, by {rise:g}"
                    yield _lost(trace[bursts[0].key], results[1], what, _has_number(where, start + rise))
                    return

    steps = [writer]
    for number in range(4):
        steps += [*(row[number] for row in looks), *bursts[number : number + 1]]
    return Case(with_setup(steps), bursts[0], relation, is_minimal=True)


def _limited(writer: Step, reads: list[Step]) -> Case:
    """What can be done only so often, such as booking a seat, cannot be done more often by doing it at once."""
    reads = [read for read in reads if read.refs and not read.depends_on(writer)][:1]
    fast = with_setup([writer.again(copies=COPIES), *(read.again() for read in reads)])
    slow = [replace(step, in_turn=True) for step in copied(fast)]
    burst = next(index for index, step in enumerate(fast) if step.copies > 1)

    def relation(trace: Trace) -> Iterator[Problem]:
        if not all(step.key in trace for step in [*fast, *slow]) or writer.operation.role is Role.REMOVE:
            return
        many, few = (sum(copy.worked for copy in trace[steps[burst].key].copies) for steps in (fast, slow))
        if many > few > 0:
            got, wanted = _numbers_in(trace[fast[-1].key]), _numbers_in(trace[slow[-1].key])
            where = next(
                (place for place in wanted if reads and got.get(place) != wanted[place] and _is_amount(place)), None
            )
            message = f"{many} of {COPIES} calls of {writer.operation.label} succeed at once, but only {few} one by one"
            keys = _has_number(where, wanted[where]) if where else None
            yield Problem(rules.LOST_UPDATE, trace[fast[-1].key], message, keys, "", writer.operation, is_doubtful=True)

    return Case([*fast, *slow], fast[burst], relation, is_minimal=True)


def _is_amount(where: Where) -> bool:
    return terms(key_of(where))[-1:] != ["id"] and where[0] != "text"


def _numbers_in(result: Result) -> dict[Where, float]:
    if not result.worked:
        return {}
    if structure_of(result) is None:
        found = _NUMBER.findall(result.text)
        return {("text", index): float(number) for index, number in enumerate(found) if len(found) <= 4}
    places = (where for where, value in leaves(result.data, ("json",)) if is_number(value) and abs(value) < 1e15)
    return {where: walk(result.document, where) for where in places if not changes_by_itself(key_of(where))}


def _has_number(where: Where, number: float) -> Json:
    if where[0] == "text":
        return {"match": {"$.text": {"pattern": rf"(^|[^\d.]){re.escape(f'{number:.12g}')}(\D|$)"}}}
    is_whole = number == int(number)
    near = {"minimum": round(number - 0.001, 6), "maximum": round(number + 0.001, 6)}
    return {"expect": {path_of(where): int(number)}} if is_whole else {"match": {path_of(where): near}}


def _lost(burst: Result, read: Result, what: str, keys: Json, calls: int = COPIES) -> Problem:
    message = f"{calls} calls of {burst.operation.label} succeeded at once, but {what}"
    store = " ".join(sorted(burst.changed or ()))  # tools that race for one file lack the same lock
    return Problem(rules.LOST_UPDATE, read, message, keys, culprit=burst.operation, root=store.rpartition(os.sep)[2])
