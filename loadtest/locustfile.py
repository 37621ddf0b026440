"""locust -f loadtest/locustfile.py [--scenario FILE] [--host TARGET]. docs/load.md has the rest."""

from pathlib import Path

from wirelab.load import ScenarioUser


class LabUser(ScenarioUser):
    scenario = str(Path(__file__).parent.parent / "scenarios" / "sentiment" / "one-call.mcp.yaml")
