"""wirelab schema"""

import json

import click

from wirelab.cli.output import STANDARD_OUTPUT, write
from wirelab.lab.config import LabModel
from wirelab.scenario.model import ScenarioModel


@click.command("schema")
@click.argument("kind", type=click.Choice(["scenario", "lab"]), default="scenario")
def command(kind: str) -> None:
    """Print the JSON Schema of scenario files or of lab.yaml, which gives editors completion."""
    schema = (ScenarioModel if kind == "scenario" else LabModel).model_json_schema(by_alias=True)
    write(
        STANDARD_OUTPUT,
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2) + "\n",
    )
