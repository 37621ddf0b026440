"""Tries each option of a call on a thing with awkward contents: some bugs need both."""

from collections.abc import Iterator, Sequence

from wirelab.explore.cases import Case
from wirelab.explore.edges import Edge
from wirelab.explore.explorer import Explorer
from wirelab.explore.model import Model
from wirelab.explore.steps import MARK, Step, example_of, put, with_setup
from wirelab.oracles.registry import experiment
from wirelab.values.paths import leaves

_ENDINGS = (" é漢😀", ' O\'Brien, "and" a longer text')
_MOST_OPTIONS = 15


@experiment(rank=1)
def odd_thing_cases(explorer: Explorer) -> Iterator[Case]:
    for step in (step for step in explorer.model.working.values() if step.refs):
        yield from _cases_of(explorer.model, step, [edge for edge in explorer.edges(step) if edge.rank == 0])


def _cases_of(relations: Model, step: Step, edges: Sequence[Edge]) -> Iterator[Case]:
    thing = relations.thing_of(step) if step.refs else None
    options = [edge for edge in edges if edge.is_offered or isinstance(edge.value, bool)][:_MOST_OPTIONS]
    for maker in (_with_ending(relations.fullest_of(thing[0]), ending) for ending in _ENDINGS) if thing else ():
        for edge in options:
            varied = step.with_arguments(edge.arguments)
            steps = with_setup([maker, varied])
            yield Case([*steps, *relations.removers(steps)], varied)


def _with_ending(maker: Step, ending: str) -> Step:
    """Each free text gets it, as far as the schema allows."""
    arguments = maker.arguments
    for where, value in leaves(maker.arguments):
        if isinstance(value, str) and MARK.fullmatch(value):
            longer = put(arguments, where, value + ending)
            arguments = arguments if maker.operation.misfit(example_of(longer)) else longer
    return maker.with_arguments(arguments)
