"""What was stored reads back: compares each varied write with what the reads show after it.

A thing is found in a result by its marks, and an argument is paired with the field of the same name.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from wirelab._util.source import Where, key_of
from wirelab._util.text import one_line, show_json
from wirelab.explore import texts
from wirelab.explore.cases import Case, Problem, text_has, text_lacks
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model
from wirelab.explore.operations import Json, Operation, Role, terms
from wirelab.explore.results import Result, Trace
from wirelab.explore.steps import MARK, SENT, Ref, Step, example_of, mark_for, marks_in, put, with_setup
from wirelab.oracles import rules
from wirelab.oracles.calls import is_extreme
from wirelab.oracles.records import altered_form, is_a_dry_run, is_kept, items_in, record_in, shows_text, structure_of
from wirelab.oracles.registry import experiment, of_trace
from wirelab.program.recording.hiding import names_a_secret
from wirelab.protocol.json_schema import is_number
from wirelab.values.paths import leaves, path_of

# How an author says that a value is not stored as it is. It can only excuse a change.
_ON_PURPOSE = re.compile(r"normali[sz]|slug|truncat|clamp|round|saniti[sz]|escap|convert|hash|mask|capped", re.I)
_FREE_FORM = (texts.TEXT, texts.IDENTIFIER, texts.NUMERIC, texts.EMAIL)
_LONGEST_IN_A_LIST = 40  # a list may show only the start of a longer text
_ENDINGS = (" é漢😀", ' O\'Brien, "and" a longer text')
_MOST_OPTIONS = 15


def changes_on_purpose(operation: Operation) -> bool:
    return bool(_ON_PURPOSE.search(str(operation.entry.get("description"))))


@of_trace
def after_a_write(trace: Trace, model: Model) -> Iterator[Problem]:
    if not (write := trace.pivot) or not write.worked or not (readers := model.readers.get(write.operation)):
        return
    is_same_thing = all(where in write.step.refs for where in model.working[write.operation].refs)
    if not is_same_thing or is_extreme(write.sent) or write.operation.misfit(write.sent) or is_a_dry_run(write.sent):
        return
    showing = {read.origin for read in readers.all if read.key in readers.showing}
    owners = [mark for ref in write.step.refs.values() if ref.step.key in trace for mark in trace[ref.step.key].marks]
    for before, after in trace.looks():
        if _api_keeps_nothing(write, after):
            continue
        # A read that lacks what others show is of another thing, such as the project of a new issue.
        is_of_it = after.step.origin in showing or not showing or before is not None
        if after.worked and is_of_it and not changes_on_purpose(write.operation):
            yield from _fields(write, before, after, owners)
        if after.step.origin in showing and any(ref.step.key is write.step.key for ref in after.step.refs.values()):
            yield from _is_there(write, after, model.working[write.operation])


def _api_keeps_nothing(write: Result, read: Result) -> bool:
    """Whether the API got the write, and answers the read with no text of this run, as a simple mock does."""
    sent = [(request["path"], request["text"]) for requests in write.upstream.values() for request in requests]
    answers = [request.get("response", {}) for requests in read.upstream.values() for request in requests]
    is_fixed = all(answer.get("status") == 200 and not marks_in(answer.get("text")) for answer in answers)
    return bool(answers) and is_fixed and any(mark in str(sent) for mark in write.marks)


def _is_there(write: Result, read: Result, usual: Step) -> Iterator[Problem]:
    """A read that is given the new thing's id or name finds it, as it does for a plain one."""
    has_other_options = any(
        not isinstance(write.sent.get(name), str | list) for name in write.sent.keys() - usual.arguments
    )
    if has_other_options or read.operation.misfit(read.sent):
        return  # the thing may be meant to expire, or to be hidden
    start = f"{write.operation.label} succeeded, but {read.operation.label}"
    if read.refused and read.operation.role is not Role.LIST:
        message = f"{start} cannot give what it stored: {one_line(read.text)}"
        yield Problem(rules.READ_BACK, read, message, {}, "refused", root=write.operation.name)
    elif (
        read.operation.role is Role.LIST and read.worked and not marks_in(read.text) and (asked := marks_in(read.sent))
    ):
        yield Problem(rules.READ_BACK, read, f"{start} does not find it", text_has(asked[0]), "missed")


def _fields(write: Result, before: Result | None, after: Result, owners: list[str]) -> Iterator[Problem]:
    """`before` is the same read ahead of the write, if it acts on a thing that was there. `owners` are its marks."""
    is_single = after.operation.role is not Role.LIST and bool(after.step.refs)
    old = (record_in(before, owners) or ((), {}))[1] if before else {}
    is_update = _sets_fields(write, old)
    found = record_in(after, write.marks + (owners if is_update else []))
    if not found and is_single and (is_update or not before) and isinstance(structure_of(after), dict):
        found = ("json",), after.data
    where, record = found or ((), {})
    for name, sent in write.sent.items():
        field = _field_for(name, record)
        is_plain = _is_plain_data(write, name) and (is_single or len(str(sent)) <= _LONGEST_IN_A_LIST)
        if field and _is_another_time(sent, record[field]):
            keys = {"match": {path_of((*where, field)): {"not": {"const": record[field]}}}}
            yield _altered(write, after, name, sent, record[field], keys)
        elif field and is_plain and not _is_stored(sent, record[field], old.get(field), before is None):
            yield _altered(write, after, name, sent, record[field], {"expect": {path_of((*where, field)): sent}})
        elif is_plain and is_single and not field:
            for place, text in leaves(sent, (name,)):
                is_free = isinstance(text, str) and texts.kind_of({}, key_of(place)) in _FREE_FORM
                if is_free and (got := altered_form(text, after)):
                    yield _altered(write, after, name, text, got, shows_text(text))
    if is_update:
        yield from _overwritten(write, after, old, where, record)


def _field_for(argument: str, record: Json) -> str | None:
    return next((key for key in record if terms(key) == [word for word in terms(argument) if word != "new"]), None)


def _sets_fields(write: Result, old: Json) -> bool:
    """Whether most of its arguments are fields of the thing that it names. One alone may be a namesake."""
    names = [name for name in write.operation.properties if (name,) not in write.step.refs]
    fields = [name for name in names if _field_for(name, old)]
    told = structure_of(write) if isinstance(structure_of(write), dict) else {}
    return len(fields) * 2 > len(names) and (len(fields) > 1 or (bool(old) and told.keys() == old.keys()))


def _is_stored(sent: Any, got: Any, old: Any, is_new: bool) -> bool:
    is_blank = is_new and isinstance(sent, str) and not sent.strip()  # a default may take its place
    # Some updates take the change, and not the new value.
    is_added = all(map(is_number, (old, sent, got))) and bool(sent) and is_kept(abs(got - old), abs(sent))
    return is_blank or is_added or is_kept(sent, got)


def _overwritten(write: Result, after: Result, old: Json, where: Where, new: Json) -> Iterator[Problem]:
    """An update that resets a field which it was not given. One that needs a field replaces the whole thing."""
    if any((name,) not in write.step.refs for name in write.operation.required):
        return
    for name in write.operation.properties:
        if name not in write.sent and old.get(name) and name in new and old[name] != new[name]:
            what = f"changed it from {show_json(old[name], 80)} to {show_json(new[name], 80)}"
            message = f"{write.operation.label} was not given '{one_line(name)}', but {what}"
            keys = {"expect": {path_of((*where, name)): old[name]}}
            yield Problem(rules.SIDE_EFFECT, after, message, keys, "reset", write.operation)


def _altered(write: Result, read: Result, name: str, sent: Any, got: Any, keys: Json) -> Problem:
    what = f"{show_json(sent, 80)} as '{one_line(name)}', but {read.operation.label} gives {show_json(got, 80)}"
    return Problem(rules.READ_BACK, read, f"{write.operation.label} took {what}", keys, "value", write.operation)


def _is_plain_data(write: Result, name: str) -> bool:
    """Dates, paths and the like have several spellings, and a secret is not shown again."""
    sent, schema = write.sent[name], write.operation.properties.get(name)
    if sent is None or not isinstance(schema, dict) or isinstance(write.step.arguments.get(name), Ref):
        return False
    if names_a_secret(name) or _ON_PURPOSE.search(str(schema.get("description"))):
        return False
    return not isinstance(sent, str) or texts.kind_of(schema, name, sent) in _FREE_FORM


def _is_another_time(sent: Any, got: Any) -> bool:
    """Whether a day has moved, or a moment has, as it does when its offset is dropped. Any spelling will do."""
    if not all(isinstance(each, str) and re.match(r"\d{4}-\d\d-\d\d", each) for each in (sent, got)):
        return False
    try:
        first, second = datetime.fromisoformat(sent), datetime.fromisoformat(got)
    except ValueError:
        return False
    if not sent[10:]:
        return not got[10:] and first != second
    return bool(first.tzinfo and second.tzinfo and abs(first - second) >= timedelta(minutes=1))


@experiment(rank=-1)
def second_writes(explorer: Explorer) -> Iterator[Case]:
    """What a cache, an index or a file keeps of an earlier state."""
    model = explorer.model
    for step in model.working.values():
        if not step.operation.writes or not (thing := model.thing_of(step)):
            continue
        maker, readers = thing
        for read in (read for read in readers.own if read.key in readers.showing):
            fields = {
                at: ref.where[1] for at, ref in read.refs.items() if ref.step.key is maker.key and ref.where[0] == SENT
            }
            if step is maker:
                yield from _shorter_text(model.fullest_of(maker), read, [str(name) for name in fields.values()])
            elif read.operation.role is Role.LIST:
                yield from _new_word(model.fullest_of(step), read, fields)
        is_new = step is maker and step.operation.role is not Role.CHANGE and marks_in(step.arguments)
        for lister in model.surveys if is_new else ():
            if lister.operation.nouns and lister.operation.nouns == maker.operation.nouns and not lister.arguments:
                yield _listed(maker, lister.again(), lister.again(pause=0.1))


def _shorter_text(writer: Step, read: Step, names: Sequence[str]) -> Iterator[Case]:
    """A long text is stored and read, and then a short one under the same name."""
    free = [name for name, value in writer.arguments.items() if name not in names and MARK.fullmatch(str(value))]
    if not (names and free):
        return
    long = writer.with_arguments(writer.arguments | {free[0]: f"{mark_for(1)} and {mark_for(2)}"})
    short = writer.again(arguments=writer.arguments | {name: Ref(writer, (SENT, name), None) for name in names})
    before, after = read.again(), read.again()

    def judge(trace: Trace) -> Iterator[Problem]:
        if results := trace.worked(long, before, short, after):
            start, end = MARK.findall(results[0].sent[free[0]])
            if results[1].shows(start) and results[3].shows(end) and not results[3].shows(start):
                what = f"took a new '{free[0]}', but {read.operation.label} still shows the end of the old one"
                message, keys = f"{writer.operation.label} {what}", text_lacks(end)
                yield Problem(rules.READ_BACK, results[3], message, keys, "tail", writer.operation, is_observed=True)

    yield Case(with_setup([long, before, short, after]), short, judge, is_minimal=True)


def _new_word(update: Step, search: Step, fields: dict[Where, Any]) -> Iterator[Case]:
    """A search that finds a thing by a word of its own finds it by the word that replaces it."""
    for where, field in fields.items():
        name = next((name for name in update.arguments if _field_for(name, {field: None})), None)
        if not name or not MARK.fullmatch(str(update.arguments[name])):
            continue
        by_old = search.again()
        by_new = search.again(arguments=put(search.arguments, where, Ref(update, (SENT, name), None)))

        def judge(
            trace: Trace, steps: Sequence[Step] = (update, by_old, by_new), name: str = name
        ) -> Iterator[Problem]:
            if (results := trace.worked(*steps)) and (words := marks_in(results[0].sent[name])):
                was_replaced = results[1].shows(words[0]) or not marks_in(results[1].text)
                if was_replaced and not results[2].shows(words[0]):
                    message = f"{update.operation.label} succeeded, but {search.operation.label} misses the new text"
                    yield Problem(rules.READ_BACK, results[2], message, text_has(words[0]), "index", update.operation)

        yield Case(with_setup([search.again(), update, by_old, by_new]), update, judge, is_minimal=True)


def _listed(maker: Step, before: Step, after: Step) -> Case:
    """A short list changes when one more thing is made. That it is a list of such things is a guess from the names."""

    def judge(trace: Trace) -> Iterator[Problem]:
        results = trace.worked(before, maker, after)
        listed = items_in(results[2]) if results and results[0].text == results[2].text else None
        if results and listed and len(listed[1]) < 5 and not _api_keeps_nothing(*results[1:]):
            message = f"{maker.operation.label} succeeded, but {after.operation.label} does not list the new thing"
            keys = {"match": {path_of(listed[0]): {"minItems": len(listed[1]) + 1}}}
            yield Problem(rules.READ_BACK, results[2], message, keys, "list")

    return Case(with_setup([*maker.setup, before, maker, after]), maker, judge, is_minimal=True)


@experiment(rank=1)
def options_on_awkward_things(explorer: Explorer) -> Iterator[Case]:
    """Tries each option of a call on a thing with awkward contents, as some bugs need both."""
    model = explorer.model
    for step in model.working.values():
        if step.refs and (thing := model.thing_of(step)):
            edges = [edge for edge in explorer.edges(step) if edge.is_offered or isinstance(edge.value, bool)]
            for ending in _ENDINGS:
                for edge in [edge for edge in edges if edge.rank == 0][:_MOST_OPTIONS]:
                    varied = step.with_arguments(edge.arguments)
                    steps = with_setup([_with_ending(model.fullest_of(thing[0]), ending), varied])
                    yield Case([*steps, *model.removers(steps)], varied)


def _with_ending(maker: Step, ending: str) -> Step:
    """Each free text gets it, as far as the schema allows."""
    arguments = maker.arguments
    for where, value in leaves(maker.arguments):
        if isinstance(value, str) and MARK.fullmatch(value):
            longer = put(arguments, where, value + ending)
            arguments = arguments if maker.operation.misfit(example_of(longer)) else longer
    return maker.with_arguments(arguments)
