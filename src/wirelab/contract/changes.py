"""A server's contract as stable JSON, and what changed between two of them."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from wirelab.contract.schema_changes import differences, from_to, show
from wirelab.protocol.revisions import era

Json = dict[str, Any]
Kind = Literal["breaking", "compatible", "description"]

FORMAT = 1
# Each list of a snapshot: the key that identifies an item, and what to call one.
SECTIONS = {
    "tools": ("name", "tool"),
    "resources": ("uri", "resource"),
    "resourceTemplates": ("uriTemplate", "resource template"),
    "prompts": ("name", "prompt"),
}
TOPICS = ("annotations", "defaults", "descriptions")
_VOLATILE = ("_meta", "size")
_DATA = ("default", "const", "examples")


class Change(NamedTuple):
    kind: Kind
    subject: str
    message: str
    topic: str = ""  # one of TOPICS, if `--fail-on` can name it


def snapshot(capabilities: Json, lists: dict[str, list[Json]], revisions: list[str], instructions: Any = None) -> Json:
    """Leaves out what changes with no change of contract: the server's version, `_meta`, sizes and dates."""
    contract: Json = {"format": FORMAT, "revisions": sorted(revisions), "capabilities": capabilities}
    if instructions:
        contract["instructions"] = instructions
    for section, (key, _) in SECTIONS.items():
        items = [_steady(item) for item in lists.get(section, []) if isinstance(item, dict) and key in item]
        contract[section] = sorted(items, key=lambda item: (str(item[key]), show(item)))
    return contract


def dumps(contract: Json) -> str:
    return json.dumps(contract, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def flaw(contract: Any) -> str | None:
    """Why a JSON document is not a snapshot that this version reads."""
    if not isinstance(contract, dict) or "format" not in contract or not contract.keys() & SECTIONS.keys():
        return "it is not a snapshot; make one with `wirelab snapshot`"
    if contract["format"] != FORMAT:
        return f"it has format {show(contract['format'])}, and this version of Wirelab reads format {FORMAT}"
    for section, (key, _) in SECTIONS.items():
        items = contract.get(section, [])
        if not isinstance(items, list) or not all(isinstance(item, dict) and key in item for item in items):
            return f"its {section} must be a list of objects that each have {key}"
    if not isinstance(contract.get("capabilities", {}), dict) or not isinstance(contract.get("revisions", []), list):
        return "its capabilities must be an object, and its revisions a list"
    return None


def _steady(item: Json) -> Json:
    steady = {key: value for key, value in item.items() if key not in _VOLATILE and value is not None}
    if isinstance(steady.get("annotations"), dict):
        steady["annotations"] = {key: value for key, value in steady["annotations"].items() if key != "lastModified"}
    return steady | {key: _sorted_sets(steady[key]) for key in ("inputSchema", "outputSchema") if key in steady}


def _sorted_sets(node: Any, key: str = "") -> Any:
    """Sort the lists whose order means nothing, as some servers build them from unordered sets."""
    if key in _DATA:
        return node
    if isinstance(node, dict):
        return {name: _sorted_sets(value, "" if key == "properties" else name) for name, value in node.items()}
    if isinstance(node, list):
        return sorted(node, key=show) if key in ("required", "enum", "type") else list(map(_sorted_sets, node))
    return node


def compare(old: Json, new: Json) -> list[Change]:
    """Every change, the breaking ones first."""
    changes = list(_capabilities(old.get("capabilities", {}), new.get("capabilities", {}), ""))
    before, after = set(map(str, old.get("revisions", []))), set(map(str, new.get("revisions", [])))
    # Moving on to a newer revision is no loss; no longer speaking an era is.
    for name in ("handshake", "stateless"):
        had, has = (sorted(revision for revision in each if era(revision) == name) for each in (before, after))
        if had != has and before and after:
            text = f"the {name} era changed from {', '.join(had) or 'none'} to {', '.join(has) or 'none'}"
            changes.append(Change("compatible" if has else "breaking", "revisions", text))
    changes += _words("server", old, new, ("instructions",))
    for section, (key, noun) in SECTIONS.items():
        olds, news = (_by_key(contract.get(section), key) for contract in (old, new))
        for name in sorted(olds.keys() | news.keys()):
            subject = f"{noun} {name}"
            if name not in news:
                changes.append(Change("breaking", subject, "was removed"))
            elif name not in olds:
                changes.append(Change("compatible", subject, "was added"))
            else:
                changes += _words(subject, olds[name], news[name], ("title", "description"))
                changes += {"tools": _tool, "prompts": _prompt}.get(section, _resource)(subject, olds[name], news[name])
    return sorted(changes, key=lambda change: change.kind)


def _by_key(items: Any, key: str) -> dict[str, Json]:
    listed = items if isinstance(items, list) else []
    return {str(item[key]): item for item in listed if isinstance(item, dict) and key in item}


def _words(subject: str, old: Json, new: Json, keys: tuple[str, ...], kind: Kind = "description") -> Iterator[Change]:
    for key in keys:
        if old.get(key) != new.get(key):
            topic = "descriptions" if kind == "description" else key if key in TOPICS else ""
            yield Change(kind, subject, f"{key} changed {from_to(old.get(key), new.get(key))}", topic)


def _capabilities(old: Json, new: Json, prefix: str) -> Iterator[Change]:
    for name in sorted(old.keys() | new.keys()):
        before, after, subject = old.get(name), new.get(name), f"capability {prefix}{name}"
        had, has = (value is not None and value is not False for value in (before, after))
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _capabilities(before, after, f"{prefix}{name}.")
        elif had != has and not (name in ("experimental", "extensions") and not before and not after):
            yield Change("breaking", subject, "was removed") if had else Change("compatible", subject, "was added")
        elif had and has and before != after:
            yield Change("compatible", subject, f"changed {from_to(before, after)}")


def _tool(subject: str, old: Json, new: Json) -> Iterator[Change]:
    yield from _schema(subject, "input", old.get("inputSchema", {}), new.get("inputSchema", {}))
    if "outputSchema" in old and "outputSchema" in new:
        yield from _schema(subject, "output", old["outputSchema"], new["outputSchema"])
    elif "outputSchema" in old:
        yield Change("breaking", subject, "outputSchema was removed")
    elif "outputSchema" in new:
        yield Change("compatible", subject, "outputSchema was added")
    yield from _words(subject, old, new, ("annotations", "icons"), "compatible")
    needs_task = [
        isinstance(run := tool.get("execution"), dict) and run.get("taskSupport") == "required" for tool in (old, new)
    ]
    yield from _words(subject, old, new, ("execution",), "breaking" if needs_task == [False, True] else "compatible")


def _schema(subject: str, side: str, old: Any, new: Any) -> Iterator[Change]:
    breaking = ("removed", "changed", "narrowed" if side == "input" else "widened")
    for path, effect, text in differences(old, new):
        kind: Kind = "breaking" if effect in breaking else "description" if effect == "described" else "compatible"
        topic = {"described": "descriptions", "defaulted": "defaults"}.get(effect, "")
        yield Change(kind, subject, f"{side} {path}: {text}" if path else f"{side}: {text}", topic)


def _prompt(subject: str, old: Json, new: Json) -> Iterator[Change]:
    def as_schema(prompt: Json) -> Json:
        arguments = _by_key(prompt.get("arguments"), "name")
        words = {name: {key: each.get(key) for key in ("title", "description")} for name, each in arguments.items()}
        return {
            "type": "object",
            "properties": words,
            "required": [n for n in arguments if arguments[n].get("required")],
        }

    yield from _schema(subject, "input", as_schema(old), as_schema(new))


def _resource(subject: str, old: Json, new: Json) -> Iterator[Change]:
    yield from _words(subject, old, new, ("mimeType",), "breaking" if old.get("mimeType") else "compatible")
    yield from _words(subject, old, new, ("name", "annotations", "icons"), "compatible")
