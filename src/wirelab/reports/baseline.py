"""A baseline file, format 1: the findings that a project has accepted for now."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from wirelab._util.files import write_file
from wirelab._util.models import Field, Strict, Versioned
from wirelab._util.source import Source
from wirelab._util.validation import validate
from wirelab._util.yaml_file import read_yaml

_QUOTED_FAULT = re.compile(r"(?:\b[A-Z]\w+)?: .+|\b[A-Z]\w*(?:Error|Exception)\b")
_TELLING_WORDS = 4  # an exception's name and the start of its text; later words are often the call's own values


class BaselineEntry(Strict):
    rule: str = Field(description="The rule's name.")
    subject: str = Field(default="", description="What the finding is about, such as a tool or a method.")
    cause: str | None = Field(
        default=None, description="Which fault of that rule and subject. Without it, see `message`."
    )
    reason: str = Field(default="", description="Why it is accepted. It is yours to write, and an update keeps it.")
    message: str = Field(default="", description="The finding as it was first seen, for the reader.")
    seen_in: dict[str, str] = Field(
        default={}, description="The step that showed it, by case. Only a run of one of these can find the entry stale."
    )

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule, self.subject, self.cause or ""

    @property
    def is_from_fuzz(self) -> bool:
        return bool(self.seen_in) and all(case.startswith("fuzz[") for case in self.seen_in)

    def accepts(self, cause: str, message: str) -> bool:
        """Whether it was written for this finding, which has its rule and subject.

        An entry without a cause is held to the server's words that its message quotes, such as an exception's. That
        of `check` or `run` stood for every message of its rule and subject, so the one that it kept says nothing.
        """
        if self.cause is not None:
            return self.cause == cause
        quoted = _QUOTED_FAULT.search(self.message)
        if not quoted or (self.seen_in and not self.is_from_fuzz):
            return True
        return " ".join(_fixed_words(quoted[0])[:_TELLING_WORDS]) in " ".join(_fixed_words(f"{message} {cause}"))


def _fixed_words(text: str) -> list[str]:
    """The words of an error's text, less the values in it, which differ from one search to the next."""
    return re.findall(r"\b[A-Za-z]+\b", re.sub(r"""\B'[^']*'|"[^"]*\"""", "", text))


class BaselineFile(Versioned):
    accepted: list[BaselineEntry]


def read_baseline(path: Path) -> tuple[Source, list[BaselineEntry]]:
    source = read_yaml(path)
    return source, validate(source, BaselineFile).accepted


def write_baseline(path: Path, entries: Iterable[BaselineEntry]) -> None:
    """Writes sorted JSON, which is YAML too, so that either name suits the file and its diffs stay small."""
    accepted = [
        {name: value for name, value in entry.given().items() if value != getattr(BaselineEntry, name)}
        for entry in sorted(entries, key=lambda entry: entry.key)
    ]
    write_file(path, json.dumps({"format": 1, "accepted": accepted}, indent=2, ensure_ascii=False) + "\n")
