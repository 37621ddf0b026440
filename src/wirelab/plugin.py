"""What another package needs to add rules and probes. See docs/plugins.md."""

from wirelab.check.probes.base import Probe
from wirelab.check.probes.base import ProbeFamily as Family

__all__ = ["Family", "Probe"]
