"""wirelab schema"""

import json

import click

from wirelab._util.models import Strict
from wirelab.cli.output import STANDARD_OUTPUT, write
from wirelab.lab.model import LabModel
from wirelab.llm.evals.suite import EvalModel
from wirelab.program.model import ScenarioModel, StepsFileModel

_MODELS: dict[str, type[Strict]] = {
    "scenario": ScenarioModel,
    "steps": StepsFileModel,
    "lab": LabModel,
    "eval": EvalModel,
}


@click.command("schema")
@click.argument("kind", type=click.Choice(list(_MODELS)), default="scenario")
def command(kind: str) -> None:
    """Print the JSON Schema of scenarios, shared steps, lab.yaml or evals, which gives editors completion."""
    schema = _MODELS[kind].model_json_schema()
    write(
        STANDARD_OUTPUT,
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2) + "\n",
    )
