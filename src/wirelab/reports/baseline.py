"""A baseline file, format 1: the findings that a project has accepted for now."""

import json
from collections.abc import Iterable
from pathlib import Path

from wirelab._util.files import write_file
from wirelab._util.models import Field, Strict, Versioned
from wirelab._util.source import Source
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml


class Entry(Strict):
    rule: str = Field(description="The rule's name.")
    subject: str = Field(default="", description="What the finding is about, such as a tool or a method.")
    reason: str = Field(default="", description="Why it is accepted. It is yours to write, and an update keeps it.")
    message: str = Field(default="", description="The finding as it was first seen, for the reader.")
    seen_in: dict[str, str] = Field(
        default={}, description="The step that showed it, by case. Only a run of one of these can find the entry stale."
    )

    @property
    def key(self) -> tuple[str, str]:
        return self.rule, self.subject


class BaselineFile(Versioned):
    accepted: list[Entry]


def read_baseline(path: Path) -> tuple[Source, list[Entry]]:
    source = read_yaml(path)
    return source, validate(source, BaselineFile).accepted


def write_baseline(path: Path, entries: Iterable[Entry]) -> None:
    """Writes sorted JSON, which is YAML too, so that either name suits the file and its diffs stay small."""
    accepted = [
        {name: value for name, value in entry.given().items() if value != getattr(Entry, name)}
        for entry in sorted(entries, key=lambda entry: entry.key)
    ]
    write_file(path, json.dumps({"format": 1, "accepted": accepted}, indent=2, ensure_ascii=False) + "\n")
