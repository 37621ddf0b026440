"""wirelab init"""

import shlex
import textwrap
from pathlib import Path

import click

from wirelab._util.errors import InputError, WirelabError
from wirelab._util.files import shown_path
from wirelab._util.text import count, one_line, printable
from wirelab.cli.completion import complete_target
from wirelab.cli.options import ConnectionFlags, connection_options, in_place_option
from wirelab.cli.output import announce, check_writable, say, write
from wirelab.contract.changes import dumps
from wirelab.contract.snapshots import take_snapshot
from wirelab.explore.starter import Starter
from wirelab.explore.tool_choice import parse_choice
from wirelab.lab.config import CONTRACT
from wirelab.lab.opening import OpenTarget, open_target
from wirelab.lab.targets import Target
from wirelab.program.recording.hiding import Hider
from wirelab.program.recording.lab_file import lab_text, server_name
from wirelab.program.recording.writer import ScenarioFile, refuse_existing
from wirelab.program.recording.yaml_text import mapping_lines

_LAB_FILE = Path("lab.yaml")


@click.command("init")
@click.argument("target", required=False, shell_complete=complete_target)
@click.option(
    "--tools", default="none", metavar="none|read-only|all|NAME,...", help="Which tools may be called. [default: none]"
)
@click.option("--demo", is_flag=True, help="Write the demo lab, in place of scenarios for a TARGET.")
@connection_options
@in_place_option
def command(target: str | None, tools: str, demo: bool, flags: ConnectionFlags) -> None:
    """Write lab.yaml, starter scenarios and the first contract for TARGET into the current folder.

    Nothing is overwritten. Each tool that --tools allows is tried until a call works. That call is made three times,
    and what stays the same becomes its assertions.
    """
    if demo == bool(target):
        raise click.UsageError("give a TARGET, or --demo")
    if target:
        _write_starter(target, tools, flags)
        return
    from wirelab.lab.demo import write_demo

    say(f"Wrote the demo lab: {count(len(write_demo(Path.cwd())), 'file')}.\nNext: wirelab run scenarios/sentiment")


def _write_starter(text: str, tools: str, flags: ConnectionFlags) -> None:
    starter, hider, pinned = Starter(parse_choice(tools)), Hider(), flags.one_revision
    with open_target(text, flags) as opened:
        opened.lab.known_eras = {}
        target = opened.target
        is_in_lab = not flags.mcp_json and target.label == text and text in flags.finder.names()
        if flags.identity and not is_in_lab:
            raise InputError("--as needs a TARGET that is a server in lab.yaml, beside the identity")
        with opened.connect() as session:
            declared = text if is_in_lab or (flags.mcp_json and target.label == text) else None
            name = text if is_in_lab else server_name(declared or session.server_info.get("name"))
            starter.plan(session)
        if tools != "none":
            _refuse_real_apis(opened)

        contents = {} if is_in_lab else {_LAB_FILE: _new_lab(name, target, flags, hider) + _gate_section(tools)}
        paths = {kind: Path("scenarios", server_name(name), f"{kind}.mcp.yaml") for kind in starter.programs}
        for path in paths.values():
            refuse_existing(path)
        for path in (*contents, *paths.values()):
            check_writable(str(path))
        contents |= _first_contract(opened, is_in_lab)
        spoken = [] if pinned else opened.discover().revisions
        starter.try_out(opened, spoken or [session.revision], [*contents, *paths.values()])
        containment = opened.containment()

    files = starter.files(name, hider, flags.identity)
    for path, content in (contents | {paths[kind]: file.text() for kind, file in files.items()}).items():
        refuse_existing(path)
        write(str(path), content)
    for path in contents:
        about = f"where the server is called '{name}'" if path == _LAB_FILE else "which says what it offers today"
        say(f"Wrote {shown_path(path)}, {about}")
    for kind, file in files.items():
        say(f"Wrote {printable(shown_path(paths[kind]))}: {_summary(file)}")
    for rule, message in starter.faults.items():
        announce(f"warning: the scenarios will fail until this is mended: {message}  [{rule}]")
    for label, said in starter.unreached.items():
        say(f"No call of {label} worked, so its step is a comment: {one_line(said, 120)}")
    if tools != "none" and not containment.is_complete:
        say(printable(containment.sentence))
    if starter.has_skipped_tools:
        say("Tools that --tools did not allow were not called; their steps are comments.")
    if hider.unset:
        say(f"Secrets were left out. Set {', '.join(hider.unset)} in the environment first.")
    if is_in_lab and tools != "none" and not flags.finder.required_lab().gate:
        say(f"For the gate to call these tools, add this to lab.yaml:{_gate_section(tools).rstrip()}")
    words = [*([name] if is_in_lab else []), *(["--protocol", pinned] if pinned else [])]
    words += [word for given in flags.upstreams if is_in_lab for word in ("--upstream", given)]
    say(f"Next: {shlex.join(['wirelab', 'gate', *words])}")


def _refuse_real_apis(opened: OpenTarget) -> None:
    """Calls that were made up against a description, removals among them, must not be played on real data."""
    for api in (relay.api for relay in opened.lab.relays.running.values()):
        if api.openapi and not (api.is_stub or api.may_forward or api.recording):
            raise InputError(
                f"`run` would send the scenarios' made-up calls to the real '{api.name}', which is not `disposable`. "
                "Give its description without its URL, to make it a stub"
            )


def _gate_section(tools: str) -> str:
    choice = parse_choice(tools)
    if choice == "none":
        return "\ngate:\n  # tools: all  # or read-only: what the gate may call with arguments of its own\n"
    section = {"tools": choice if isinstance(choice, str) else sorted(choice)}
    return "\n".join(["", *mapping_lines({"gate": section}, flow_from=4), ""])


def _first_contract(opened: OpenTarget, is_in_lab: bool) -> dict[Path, str]:
    """It goes where the gate looks, unless one is there. It is taken before a call could change a list."""
    config = opened.lab.config if is_in_lab else None
    path = config.contract_of(opened.target.label) if config else Path(CONTRACT)
    if not path or path.exists():
        return {}
    try:
        return {path: dumps(take_snapshot(opened))}
    except WirelabError as error:
        announce(f"warning: {error}")
        return {}


def _new_lab(name: str, target: Target, flags: ConnectionFlags, hider: Hider) -> str:
    text = lab_text(name, target.endpoints[0], flags.lab_settings, hider)
    if _LAB_FILE.exists() and _LAB_FILE.stat().st_size:
        entry = textwrap.indent(text, "    ").rstrip()
        raise InputError(
            f"lab.yaml exists already, and Wirelab does not overwrite it. Once it has this entry, "
            f"`wirelab init {name}` writes the scenarios alone:\n{entry}"
        )
    return text


def _summary(file: ScenarioFile) -> str:
    left_out = sum(not step.is_active for step in file.steps)
    active = count(len(file.steps) - left_out, "step")
    return f"{active}, and {left_out} in comments" if left_out else active
