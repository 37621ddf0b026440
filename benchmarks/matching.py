"""Whether a finding in a JSON report is of a known bug."""

import re
from typing import Any

from wirelab.values.paths import leaves
from wirelab.values.varying import words_of

Json = dict[str, Any]


def is_about(finding: Json, tool: str) -> bool:
    """A finding of one cause lists the other tools that have it."""
    others = [name for line in finding["details"] if line.startswith("also: ") for name in re.split("[, ]+", line)]
    return tool in (finding.get("tool"), *others) or f"'{tool}'" in finding["message"]


def has_words(finding: Json, bug: Json) -> bool:
    """In its message, or in what its last step sends and asserts. Tools' names and a scenario's syntax do not count."""
    last = (finding.get("steps") or [{}])[-1]
    values = [value for key, part in last.items() if key not in ("call", "outcome") for _, value in leaves(part)]
    said = " ".join(map(str, [finding["message"], *last.get("with", {}), *last.get("expect", {}), *values]))
    said = re.sub(rf"the tool '[^']*'|\b{re.escape(bug['tool'])}\b|(?<!\$)\$(\{{[^}}]*\}}|(?=[.[]))", " ", said)
    words = (rf"(?<![a-z]){re.escape(word)}" if word[0].isalpha() else re.escape(word) for word in bug.get("words", ()))
    return any(re.search(word, text, re.I) for word in words for text in (said, " ".join(words_of(said))))
