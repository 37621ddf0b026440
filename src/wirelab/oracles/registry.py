"""The one registry of oracles. Each is a function with one of the decorators here, in any module of this package.

A plugin's module uses the same decorators, through `wirelab.plugin`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from wirelab.protocol.rules.registry import families_in, plugin_families

if TYPE_CHECKING:
    from wirelab.explore.cases import Case, Problem
    from wirelab.explore.explorer import Explorer
    from wirelab.explore.model import Model
    from wirelab.explore.results import Result, Trace

CallOracle = Callable[["Result"], "Problem | None"]
TraceOracle = Callable[["Trace", "Model"], Iterable["Problem"]]
Experiment = Callable[["Explorer"], Iterable["Case"]]


@dataclass
class Oracles:
    of_calls: list[CallOracle] = field(default_factory=list)
    of_traces: list[TraceOracle] = field(default_factory=list)
    experiments: list[tuple[int, Experiment]] = field(default_factory=list)  # each with its rank


_ORACLES = Oracles()


def of_call(oracle: CallOracle) -> CallOracle:
    """Registers a function that judges each call by itself."""
    _ORACLES.of_calls.append(oracle)
    return oracle


def of_trace(oracle: TraceOracle) -> TraceOracle:
    """Registers a function that judges each program that is played, unless a call of it was at fault by itself."""
    _ORACLES.of_traces.append(oracle)
    return oracle


def experiment(rank: int = 0) -> Callable[[Experiment], Experiment]:
    """Registers a generator of cases, which is started once the server's model has been learnt.

    Its cases are played after the edges of this rank, from 0 to 5; with -1, before any, while lists are still short.
    """

    def register(oracle: Experiment) -> Experiment:
        _ORACLES.experiments.append((rank, oracle))
        return oracle

    return register


@cache
def registered() -> Oracles:
    """Imports every module of this package, and every plugin."""
    families_in("wirelab.oracles")
    plugin_families()
    # By name, so that the order of imports does not change what a seed sends.
    for oracles in (_ORACLES.of_calls, _ORACLES.of_traces):
        oracles.sort(key=lambda oracle: oracle.__module__)
    _ORACLES.experiments.sort(key=lambda pair: pair[1].__module__)
    return _ORACLES
