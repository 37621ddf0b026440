"""What another package needs to add rules, probes and oracles. See docs/plugins.md."""

from wirelab.check.probes.base import Probe
from wirelab.check.probes.base import ProbeFamily as Family
from wirelab.explore.cases import Case, Problem
from wirelab.oracles.registry import experiment, of_call, of_trace

__all__ = ["Case", "Family", "Probe", "Problem", "experiment", "of_call", "of_trace"]
