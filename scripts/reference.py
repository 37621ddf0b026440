"""Writes the manual's generated pages: the rules, the requirements, and every flag and key of a file or report."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from scripts import requirements_page, rules_page
from wirelab._util import limits
from wirelab.cli.main import COMMANDS, wirelab
from wirelab.cli.talk.shell import COMMANDS as REPL_COMMANDS
from wirelab.lab import model as lab_model
from wirelab.lab.upstream import routes
from wirelab.llm.evals import suite
from wirelab.program import model
from wirelab.reports import record

DOCS = Path(__file__).parents[1] / "docs"
GENERATED = "<!-- Generated: python -m scripts.reference -->\n"

FILES: dict[str, dict[str, Any]] = {
    "Scenario files": {
        "A scenario": model.ScenarioModel,
        "A step": model.EntryModel,
        "`answer`": model.AnswerModel,
        "A capture of a part": model.CaptureModel,
        "`fault`": model.FaultModel,
        "`known`": model.KnownModel,
        "`with` of a `stub` step": routes.Route,
        "`when` of a `stub` step": routes.Condition,
        "A file of shared steps": model.StepsFileModel,
    },
    "lab.yaml": {
        "The top level": lab_model.LabModel,
        "A server": lab_model.ServerModel,
        "A transport": lab_model.EndpointModel,
        "A helper": lab_model.HelperModel,
        "A hook": lab_model.ProgramModel,
        "An identity": lab_model.IdentityModel,
        "`gate`": lab_model.GateModel,
        "`load` of the gate": lab_model.GateLoadModel,
    },
    "Evals": {"An eval": suite.EvalModel, "A case of an eval": suite.CaseModel},
}
REPORT_PARTS = {
    "The report": record.RunRecord,
    "A gap": record.Gap,
    "A stage": record.StageRecord,
    "A finding": record.Finding,
    "A case": record.CaseRecord,
    "A step of a case": record.StepRecord,
    "A frame": record.FrameRecord,
    "A comparison": record.Comparison,
    "A difference": record.Difference,
    "An ignored rule": record.Ignored,
    "A tool of `fuzz`": record.ToolRecord,
    "Coverage": record.Coverage,
    "A share of coverage": record.Share,
    "Coverage of a tool": record.ToolCoverage,
}


def table(heads: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [heads, ("---", "---"), *((f"`{name}`", meaning) for name, meaning in rows)]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def flags() -> Iterator[str]:
    context = click.Context(wirelab)
    commands = {name: command for name in COMMANDS if (command := wirelab.get_command(context, name))}
    rows = {
        name: [
            row
            for param in command.params
            if isinstance(param, click.Option) and (row := param.get_help_record(context))
        ]
        for name, command in commands.items()
    }
    shared = [row for row in rows["check"] if row in rows["call"] and row in rows["snapshot"]]
    yield "## Commands\n\n### Flags of every command that connects\n"
    yield table(("Flag", "Meaning"), shared)
    for name, command in commands.items():
        usage = " ".join(["wirelab", name, *command.collect_usage_pieces(context)])
        yield f"### wirelab {name}\n\n`{usage}`\n\n{inspect.cleandoc(command.help or '')}\n"
        if own := [row for row in rows[name] if row not in shared]:
            yield table(("Flag", "Meaning"), own)
    yield "### Commands of the REPL\n"
    yield table(
        ("Command", "Does"), ((f"{name} {usage}".strip(), does) for name, (usage, does) in REPL_COMMANDS.items())
    )


def meaning(schema: dict[str, Any], is_required: bool) -> str:
    """Gives a key's description, with its choices and its default."""
    branches = (schema, schema.get("items", {}), *schema.get("anyOf", ()))
    choices = [value for branch in branches for value in branch.get("enum", ())]
    sentences = ["Required" if is_required else "", schema.get("description", "").rstrip(".")]
    if choices:
        sentences.append("One of " + ", ".join(f"`{choice}`" for choice in sorted(choices)))  # typing may reorder them
    if schema.get("default"):
        sentences.append(f"The default is `{json.dumps(schema['default']).strip(chr(34))}`")
    return ". ".join(filter(None, sentences))


def file_keys() -> Iterator[str]:
    for heading, parts in FILES.items():
        yield f"## {heading}\n"
        for title, part in parts.items():
            schema = part.model_json_schema()
            required = schema.get("required", ())
            rows = ((key, meaning(value, key in required)) for key, value in schema["properties"].items())
            yield f"### {title}\n\n{table(('Key', 'Meaning'), rows)}"


def sentence(comment: str) -> str:
    return comment[:1].upper() + comment[1:]


def report_keys() -> Iterator[str]:
    yield "## JSON reports\n\nBeside the keys below, a report has `format`, `exit_status` and `verdict`.\n"
    for title, part in REPORT_PARTS.items():
        fields = re.findall(r"^    (\w+): ([^#=\n]*)[^#\n]*(?:# (.*))?$", inspect.getsource(part), re.M)
        rows = (
            (name, sentence(comment) or f"`{kind.strip().removesuffix(' | None')}`") for name, kind, comment in fields
        )
        yield f"### {title}\n\n{table(('Key', 'Holds'), rows)}"


def limits_page() -> str:
    """Each comment on a line of its own in limits.py opens a table, and each constant is a row of it."""
    lines = ["# Limits\n", GENERATED, "Input past a limit is refused, with a message that names the limit."]
    for heading, name, meaning in re.findall(r"^(?:# (.*)|(\w+) = .*?  # (.*))$", inspect.getsource(limits), re.M):
        if heading:
            lines.append(f"\n{heading}\n\n| What | Limit |\n|---|--:|")
            continue
        value = getattr(limits, name)
        size = f"{value // limits.MIB} MiB" if value % limits.MIB == 0 else f"{value:,}"
        lines.append(f"| {sentence(meaning)} | {size} |")
    return "\n".join(lines) + "\n"


def pages() -> dict[str, str]:
    reference = "\n".join(["# Reference\n", GENERATED, *flags(), *file_keys(), *report_keys()])
    return {
        "reference": reference,
        "limits": limits_page(),
        "rules": rules_page.page(),
        "requirements": requirements_page.page(),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / f"{name}.md").write_text(text, encoding="utf-8")
