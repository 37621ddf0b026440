"""Prints the facts of one part of Wirelab's interface, as JSON: `python introspect.py PART`.

It runs under the interpreter of the release that it describes, so it imports nothing from the tests.
"""

import dataclasses
import inspect
import json
import sys
from importlib import import_module

import click

PLAIN = (str, int, float, bool, type(None))
DUNDERS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__aiter__", "__bool__")


def commands():
    group = import_module("wirelab.cli.main").wirelab
    context = click.Context(group)
    found = {f"wirelab {name}": group.get_command(context, name) for name in group.list_commands(context)}
    return {name: list(_parameters(command)) for name, command in {"wirelab": group, **found}.items()}


def _parameters(command):
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        if parameter in arguments:
            names, many = [f"argument {arguments.index(parameter) + 1}"], parameter.nargs < 0
        else:
            names, many = [*parameter.opts, *parameter.secondary_opts], parameter.multiple
        for name in names:
            yield name if parameter in arguments else f"{name} {'alone' if parameter.is_flag else 'with a value'}"
        if many:
            yield f"{names[0]} repeats"
        if parameter.required:
            yield f"requires {names[0]}"
        yield from (f"{names[0]} takes {choice}" for choice in getattr(parameter.type, "choices", ()))


def python():
    package = import_module("wirelab")
    found = {}
    for name in package.__all__:
        found |= _members(f"wirelab.{name}", getattr(package, name))
    # What the fixtures give. These classes have no public name, so they are found by the fixtures' annotations.
    plugin = import_module("wirelab.pytest_plugin")
    for line in inspect.getsource(plugin).splitlines():
        if line.strip().endswith(("import Connection", "import Containers")):
            _, module, _, name = line.split()
            members = _members(f"pytest's {name}", getattr(import_module(module), name))
            found |= {subject: facts for subject, facts in members.items() if "." in subject}
    return found


def locust():
    package = import_module("wirelab.load")
    return {k: v for name in package.__all__ for k, v in _members(name, getattr(package, name)).items()}


def _members(name, cls):
    bases = [base for base in cls.__mro__[1:] if base.__module__.partition(".")[0] in ("builtins", "locust")]
    own = [base for base in cls.__mro__ if base.__module__.startswith("wirelab")]
    found = {name: [f"is a {base.__name__}" for base in bases if base is not object]}
    if any("__init__" in vars(base) for base in own):
        found[name] += _signature(cls.__init__)
    if dataclasses.is_dataclass(cls):
        found[name] += [f"has {field.name}" for field in dataclasses.fields(cls)]
    for member in sorted({member for base in own for member in vars(base)}):
        if not member.startswith("_") or member in DUNDERS:
            value = getattr(cls, member)
            described = inspect.isfunction(value) and member not in DUNDERS
            found[f"{name}.{member}"] = _signature(value) if described else []
    return found


def _signature(function):
    facts = ["is awaited" if inspect.iscoroutinefunction(function) else "is not awaited"]
    for position, parameter in enumerate(list(inspect.signature(function).parameters.values())[1:], 1):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            facts.append(f"takes any {parameter.kind.description}")
            continue
        if parameter.kind != parameter.KEYWORD_ONLY:
            facts.append(f"position {position} is {parameter.name}")
        if parameter.kind != parameter.POSITIONAL_ONLY:
            facts.append(f"keyword {parameter.name}")
        if parameter.default is parameter.empty:
            facts.append(f"requires {parameter.name}")
        elif isinstance(parameter.default, PLAIN) and parameter.default is not None:
            facts.append(f"{parameter.name} defaults to {parameter.default!r}")
    return facts


if __name__ == "__main__":
    print(json.dumps({"commands": commands, "python": python, "locust": locust}[sys.argv[1]]()))
