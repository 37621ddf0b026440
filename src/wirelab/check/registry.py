"""All rules and probes: Wirelab's own, and those of plugins."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from wirelab._util.errors import InputError, suggestion
from wirelab._util.text import one_line
from wirelab.protocol.rules.base import Rule, RuleFamily
from wirelab.protocol.rules.registry import families_in, plugin_errors, plugin_families, transcript_families
from wirelab.reports.waivers import SAME_RULE

if TYPE_CHECKING:
    from wirelab.check.probes.base import Probe, Stage
    from wirelab.check.probes.server import Server

TRANSCRIPT_RULES, PROBES = "wirelab.protocol.rules", "wirelab.check.probes"
# Where Wirelab's own families are, each with its heading and first sentence in docs/rules.md.
SOURCES = {
    TRANSCRIPT_RULES: ("Rules that read the transcript", "These also run under every scenario."),
    PROBES: ("Rules that need a probe", "Only `wirelab check` provokes these."),
    "wirelab.program.runner.typos": ("Rules for a scenario", "These are about your steps, not about the server."),
    "wirelab.oracles.rules": ("Rules for a server's own tools", "Only [`wirelab fuzz`](fuzz.md) applies these."),
    "wirelab.oracles.upstream_rules": ("Rules for a server that wraps an API", "[`fuzz`](upstream.md) applies these."),
}


def own_families() -> list[RuleFamily]:
    return [family for source in SOURCES for family in families_in(source)]


@cache
def all_rules() -> dict[str, Rule]:
    """By id. Raises InputError if a plugin has taken an id that is in use."""
    rules = {rule.id: rule for family in reversed(own_families()) for rule in reversed(family.rules)}
    for family in plugin_families():
        if taken := sorted(rules.keys() & {rule.id for rule in family.rules}):
            raise InputError(f"the plugin '{family.plugin}' defines the rule '{taken[0]}', which exists already")
        rules |= {rule.id: rule for rule in reversed(family.rules)}
    return rules


def known_rules(ids: Iterable[str]) -> tuple[str, ...]:
    """Validates the ids of `--ignore`, which may be joined by commas. Imports the probes only if it must."""
    names = tuple(name.strip() for text in ids for name in text.split(","))
    for name in (SAME_RULE.get(name, name) for name in names):
        if (
            not any(rule.id == name for each in transcript_families() for rule in each.rules)
            and name not in all_rules()
        ):
            hint = suggestion(name, all_rules())
            raise InputError(
                f"there is no rule '{one_line(name)}'.{hint if 'mean' in hint else ' docs/rules.md lists them.'}"
            )
    return names


def probes_for(server: "Server", *stages: "Stage") -> Iterator["Probe"]:
    """The probes of these stages, made one at a time, as each may depend on what the last one learnt."""
    all_rules()
    for stage in stages:
        for family in (*families_in(PROBES), *plugin_families()):
            for source in (source for at, source in getattr(family, "sources", ()) if at == stage):
                with plugin_errors(family.plugin):
                    for probe in source(server):
                        yield replace(probe, run=plugin_errors(family.plugin)(probe.run)) if family.plugin else probe
