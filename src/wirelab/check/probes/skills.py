"""The Skills extension: judges a server's listing of skills, and verifies each file as a host would."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from wirelab._util.errors import InputError
from wirelab._util.source import Source
from wirelab._util.text import one_line, show_json
from wirelab._util.yaml_file import parse_yaml
from wirelab.check.probes.base import Probe, ProbeFamily, Stage
from wirelab.check.probes.server import Json, Server
from wirelab.check.probes.trial import Trial, code, last_received, rejected, succeeded
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.session.options import Options
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.codec import dig, objects
from wirelab.protocol.wire.content import bytes_of
from wirelab.protocol.wire.envelopes import SKILLS

family = ProbeFamily("Skills")

DECLARATION = family.rule(
    "skills-declaration",
    "fail",
    "A server that declares the Skills extension answers `skills/list` and `skills/get`, and reads directories if it "
    "declares `directoryRead`.",
    "Skills extension: Capability Declaration",
    "Serve the method, or stop declaring it.",
)
ENTRY = family.rule(
    "skill-entry",
    "fail",
    "A skill's entry has the URI of its SKILL.md, a valid name that is its folder's, a description, and each of its "
    "files once, with a digest and a size.",
    "Skills extension: Resources",
    "Correct the field that is named: hosts leave out a skill whose entry is invalid.",
)
TOO_LARGE = family.variant(
    ENTRY, "warn", "A skill has at most 512 files and 16 MiB.", "Skills extension: Limits", "Split the skill."
)
UNREADABLE = family.rule(
    "skill-unreadable",
    "fail",
    "Each file that a skill's entry lists can be read.",
    "Skills extension: Reading",
    "Serve each file as a resource under exactly the listed URI.",
)
DIGEST = family.rule(
    "skill-digest",
    "fail",
    "Each file has the size and the SHA-256 digest that the entry gives.",
    "Skills extension: Integrity and verification",
    "Hash and count the very bytes that are served, after any change of line endings or encoding.",
)
FRONT_MATTER = family.rule(
    "skill-front-matter",
    "fail",
    "SKILL.md opens with YAML front matter, which the entry repeats exactly.",
    "Skills extension: Frontmatter",
    "Copy every field into `frontmatter`, as YAML 1.2 reads it.",
)
UNKNOWN_SKILL = family.rule(
    "skill-unknown",
    "fail",
    "`skills/get` of a URI that is no skill gives the error -32602.",
    "Skills extension: Retrieval via skillsget",
    "Answer with -32602.",
)

_MOST_FILES, _MOST_BYTES, _LONGEST_NAME, _LONGEST_DESCRIPTION = 512, 16 * 2**20, 64, 1024  # the extension's limits
_MOST_READS = 1_000  # keeps the check of a huge catalog to seconds; the report says what was left
_MAIN_FILE = "SKILL.md"
_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_FRONT_MATTER = re.compile(r"---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.S | re.M)


@family.probes(Stage.FEATURES)
def probes(server: Server) -> Iterator[Probe]:
    if server.declares("extensions", SKILLS):
        yield Probe("listing and reading the skills", _verify_skills, cause="read")
        yield Probe("asking for a skill that does not exist", _ask_for_unknown)


def _verify_skills(trial: Trial) -> None:
    reply = trial.session.list("skills", Options(trial.server.long_wait))
    frame = last_received(trial.session)
    if reply.status in DENIALS:
        trial.server.notes.append("The skills were not checked, as this identity may not list them.")
        return
    if reply.outcome != Outcome.OK or not isinstance(skills := dig(reply.result, "skills"), list):
        answer = "has no list named `skills`" if reply.outcome == Outcome.OK else f"failed: {reply.describe()}"
        trial.report(DECLARATION, f"the server declares skills, but skills/list {answer}", frame, subject="skills/list")
        return
    if not isinstance(dig(trial.server.greeting.result, "capabilities", "extensions", SKILLS), dict):
        trial.report(DECLARATION, "the extension's settings are not an object", trial.server.greeting.frame)

    reads = 0
    for number, skill in enumerate(skills):
        uri = str(dig(skill, "uri"))
        if flaw := _entry_flaw(skill):
            trial.report(ENTRY, f"the skill {one_line(uri, 80)} {flaw}", frame, cause="entry", subject=uri)
            continue
        files = objects(skill["resources"])
        if len(files) > _MOST_FILES or sum(file["size"] for file in files) > _MOST_BYTES:
            text = f"the skill {one_line(uri, 80)} is larger than hosts have to accept"
            trial.report(TOO_LARGE, text, frame, cause="size", subject=uri)
        if reads >= _MOST_READS:
            trial.server.notes.append(f"Read the files of {number:,} of the {len(skills):,} skills.")
            return
        reads += len(files) + 1
        _get_again(trial, skill)
        for file in files or [{"uri": uri}]:  # a dynamic skill lists none
            _verify_file(trial, skill, file)


def _entry_flaw(skill: Any) -> str | None:
    """Says what is wrong with an entry, in words that follow the skill's URI."""
    uri, name, files = dig(skill, "uri"), dig(skill, "frontmatter", "name"), dig(skill, "resources")
    description = dig(skill, "frontmatter", "description")
    if not (isinstance(uri, str) and ":" in uri and uri.endswith(f"/{_MAIN_FILE}")):
        return f"does not have the URI of a {_MAIN_FILE}"
    if not (isinstance(name, str) and _NAME.fullmatch(name) and len(name) <= _LONGEST_NAME):
        return f"has the name {show_json(name, 80)}, which is not up to 64 small letters, digits and single hyphens"
    if uri.split("/")[-2] != name:
        return f"is named '{name}', which is not its folder's name"
    if not (isinstance(description, str) and 0 < len(description) <= _LONGEST_DESCRIPTION):
        return "does not have a description of 1 to 1,024 characters"
    if files == "dynamic":
        return None
    if not isinstance(files, list):
        return 'has neither a list nor "dynamic" as its resources'
    uris = [str(dig(file, "uri")) for file in files]
    for listed, file in zip(uris, files, strict=True):
        if not listed.startswith(uri.removesuffix(_MAIN_FILE)) or ".." in unquote(listed).split("/"):
            return f"lists {one_line(listed, 80)}, which is outside its folder"
        if not re.fullmatch("sha256:[0-9a-f]{64}", str(file.get("digest"))):
            return f"has {show_json(file.get('digest'), 80)} as a digest, not sha256: and 64 small hex digits"
        if type(file.get("size")) is not int or file["size"] < 0:
            return f"has {show_json(file.get('size'), 40)} as the size of {one_line(listed, 80)}"
    if len(set(uris)) < len(uris):
        return "lists a file twice"
    return None if uri in uris else f"does not list its own {_MAIN_FILE}"


def _get_again(trial: Trial, skill: Json) -> None:
    uri = skill["uri"]
    call = trial.ask("skills/get", {"uri": uri}, patient=True)
    if rejected(call):
        text = f"skills/get of the listed skill {one_line(uri, 80)} failed: {call.reply.describe()}"
        trial.report(DECLARATION, text, call, cause="get", subject="skills/get")
    elif succeeded(call):
        entry = dig(call.reply.result, "skill")
        if flaw := _entry_flaw(entry) or ("is another skill" if entry["uri"] != uri else None):
            trial.report(ENTRY, f"what skills/get gave for {one_line(uri, 80)} {flaw}", call, cause="get", subject=uri)
    if dig(trial.server.greeting.result, "capabilities", "extensions", SKILLS, "directoryRead") is True:
        call = trial.ask("resources/directory/read", {"uri": uri.removesuffix(f"/{_MAIN_FILE}")}, patient=True)
        if rejected(call):
            text = f"the server declares directoryRead, but the folder of {one_line(uri, 80)} cannot be read"
            trial.report(DECLARATION, text, call, cause="directory", subject="resources/directory/read")


def _verify_file(trial: Trial, skill: Json, file: Json) -> None:
    call = trial.ask("resources/read", {"uri": file["uri"]}, patient=True)
    served = (bytes_of(item) for item in objects(dig(call.reply.result, "contents")) if item.get("uri") == file["uri"])
    content, shown = next(served, None), one_line(file["uri"], 80)
    if content is None:
        if rejected(call) or succeeded(call):
            why = "it has no contents under that URI" if succeeded(call) else call.reply.describe()
            trial.report(UNREADABLE, f"{shown} cannot be read: {why}", call, subject=skill["uri"])
    elif file.get("size", len(content)) != len(content):
        text = f"{shown} has {len(content):,} bytes, and its entry says {file['size']:,}"
        trial.report(DIGEST, text, call, subject=skill["uri"])
    elif file.get("digest") not in (None, f"sha256:{hashlib.sha256(content).hexdigest()}"):
        trial.report(DIGEST, f"{shown} does not have the digest that its entry gives", call, subject=skill["uri"])
    elif file["uri"] == skill["uri"] and (flaw := _front_matter_flaw(content, skill["frontmatter"])):
        trial.report(FRONT_MATTER, f"{shown} {flaw}", call, subject=skill["uri"])


def _front_matter_flaw(content: bytes, listed: Json) -> str | None:
    if not (block := _FRONT_MATTER.match(content.decode("utf-8-sig", errors="replace"))):
        return "does not open with front matter between two lines of ---"
    try:
        written = parse_yaml(block[1], Source(Path(_MAIN_FILE), quotable=False)).data
    except InputError as error:
        return f"has front matter that is not valid YAML: {one_line(str(error))}"
    written = written if isinstance(written, dict) else {}
    for key in sorted({*written, *listed}):
        in_file, in_entry = written.get(key), listed.get(key)
        if in_file != in_entry or isinstance(in_file, bool) != isinstance(in_entry, bool):  # Python takes true for 1
            return f"has {show_json(in_file, 60)} as `{one_line(key, 40)}`, and its entry has {show_json(in_entry, 60)}"
    return None


def _ask_for_unknown(trial: Trial) -> None:
    call = trial.ask("skills/get", {"uri": f"skill://wirelab-no-such-skill/{_MAIN_FILE}"}, patient=True)
    # A server that makes skills on demand may well have one of any name, and -32601 is the declaration's fault.
    if rejected(call) and code(call) not in (-32602, -32601):
        trial.report(UNKNOWN_SKILL, f"skills/get of an unknown skill gave {call.reply.describe()}", call)
