"""What the gate is to do: lab.yaml's `gate` section, with its defaults filled in and its files read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from wirelab._util.errors import InputError, missing_extra, suggestion
from wirelab._util.files import shown_path
from wirelab.check.registry import known_rules
from wirelab.contract.accepted_changes import ChangePolicy
from wirelab.contract.snapshots import read_snapshot
from wirelab.explore.tool_choice import parse_choice
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.model import GateModel
from wirelab.lab.opening import find_target
from wirelab.program.loader import Scenario, load_scenarios
from wirelab.program.watching import server_paths
from wirelab.reports.waivers import Waivers

STAGES = ("compare", "run", "check", "fuzz", "load")  # in the order in which they run
SCENARIOS, BASELINE = "scenarios", "baseline.json"  # where no key names others


class GatePlan:
    """Raises InputError for whatever is wrong with the section or its files, before any server is started."""

    def __init__(
        self, flags: ConnectionFlags, servers: Sequence[str] = (), only: Collection[str] = (), update: bool = False
    ) -> None:
        """`update` writes the baseline anew."""
        only = {name.strip() for text in only for name in text.split(",")}
        for name in sorted(only - {*STAGES}):
            raise InputError(f"--only takes {', '.join(STAGES)}; not '{name}'.{suggestion(name, STAGES)}")
        self.flags, self.stages = flags, [stage for stage in STAGES if stage in only or not only]
        # Every scenario is played in this lab, even one that has another lab.yaml nearer to it.
        pinned = replace(flags, lab_file=flags.finder.required_lab().path)
        self.finder = pinned.finder
        self.config = config = self.finder.required_lab()
        self.section = section = config.gate or GateModel()
        names = [config.server(name).label for name in servers]
        names = names or [name for name in config.servers if name not in config.optional]
        if not names:
            raise InputError(f"{shown_path(config.path)} has no server that is not `optional`, so name one")
        self.targets = {name: find_target(name, pinned) for name in names}
        self.endpoints = [endpoint for target in self.targets.values() for endpoint in target.endpoints]
        if section.tools is not None and not section.tools:
            raise InputError("`tools` under `gate` is empty; give all, read-only, none, or names")
        self.tools_text = ",".join(section.tools) if isinstance(section.tools, list) else section.tools or "none"
        self.tools = parse_choice(self.tools_text)
        if isinstance(self.tools, frozenset) and len(names) > 1:
            raise InputError("`tools` under `gate` names the tools of one server, so say which: wirelab gate SERVER")

        self.scenario_path = self._path(section.scenarios, SCENARIOS)
        self.scenarios = self._scenarios_in(self.scenario_path) if self.scenario_path else []
        self.load_scenarios = self._scenarios_in(config.folder / section.load.scenario) if section.load else []
        if self.load_scenarios and "load" in self.stages and not find_spec("locust"):
            raise missing_extra("`load` under `gate`", "load")
        self.contract_paths = self._contract_paths() if "compare" in self.stages else {}
        self.contracts = {name: read_snapshot(path) for name, path in self.contract_paths.items()}
        self.accept_path = self._path(section.accept)
        self.change_policy = ChangePolicy(accept=self.accept_path)
        baseline = self._path(section.baseline or (BASELINE if update else None), BASELINE)
        self.waivers = Waivers(known_rules(section.ignore), baseline, update)

    def sources(self) -> Iterator[Path]:
        """The files and folders whose change could change the verdict."""
        yield from server_paths(self.config, self.targets.values())
        for scenario in (*self.scenarios, *self.load_scenarios):
            yield from (*scenario.files, scenario.source.path.parent)

    def load_flags(self) -> list[str]:
        """Those with which `wirelab load` does what the gate does."""
        load = self.section.load
        assert load
        words = ["--users", str(load.users), "--duration", f"{load.duration:g}"]
        return words if load.max_p95 is None else [*words, "--max-p95", f"{load.max_p95:g}"]

    def scenarios_of(self, server: str) -> list[Scenario]:
        return [scenario for scenario in self.scenarios if self.server_of(scenario) == server]

    def server_of(self, scenario: Scenario) -> str:
        """Where the gate has one server, a scenario need not name it."""
        if not scenario.model.server and len(self.targets) == 1:
            return next(iter(self.targets))
        return self.finder.own_server(scenario.source, scenario.model.server).label

    def _scenarios_in(self, path: Path) -> list[Scenario]:
        scenarios = load_scenarios([Path(shown_path(path))])
        return [scenario for scenario in scenarios if self.server_of(scenario) in self.targets]

    def _path(self, given: str | None, default: str | None = None) -> Path | None:
        """A default that is not there is no error, but a file that the user named is: whoever reads it says so."""
        if given:
            return self.config.folder / given
        return path if default and (path := self.config.folder / default).exists() else None

    def _contract_paths(self) -> dict[str, Path]:
        """Once lab.yaml names the place, a server that is not optional must have its contract there."""
        paths = {}
        for name in self.targets:
            path, is_needed = self.config.contract_of(name), self.section.contract and name not in self.config.optional
            if is_needed and not path:
                raise InputError("`contract` under `gate` must name a folder, with a NAME.json for each server")
            if path and (is_needed or path.exists()):
                paths[name] = path
        return paths
