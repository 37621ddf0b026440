"""Installs Wirelab as a user would, in a virtual environment far from the checkout."""

import os
import subprocess
import sys

from tests.support import ROOT


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True, cwd=ROOT)


def install(folder, *requirements, python=sys.executable):
    """Gives a function that runs one of the environment's programs in the current folder."""
    uv("venv", "--python", python, folder)
    uv("pip", "install", "--compile-bytecode", "--python", folder, *requirements)
    programs = folder / ("Scripts" if sys.platform == "win32" else "bin")

    def run(program, *arguments, **env):
        command = [programs / program, *map(str, arguments)]
        return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=1500)

    run.programs = programs
    return run
