"""The command line, less one of the fast paths of `run`: python run_without.py FAST_PATH ARGUMENTS..."""

import gc
import re
import sys
from importlib import import_module
from typing import Any

from wirelab.cli.main import main


def without(fast_path: str) -> None:
    """Of two, only a part of what they save is put back: loading the library, and not the work that it would do."""
    if fast_path == "shipped shapes":
        import_module("mcp_types.methods")
    elif fast_path == "pydantic's core alone":
        from pydantic import Field, create_model

        create_model("Step", call=(Any, Field(None)))
    elif fast_path == "libyaml":
        vars(import_module("wirelab._util.yaml_file"))["_READ_IN_TWO_WAYS"] = re.compile("")
    elif fast_path == "pipes with no hand-off":
        vars(import_module("wirelab.protocol.transports.pipes"))["_readiness"] = lambda *_, **__: None
    elif fast_path == "discovery's servers kept":
        vars(import_module("wirelab.program.runner.engine"))["can_take_spare"] = lambda _: False
    elif fast_path == "the demo without NLTK":
        sys.argv[-1] = sys.argv[-1].replace(
            "-m services.sentiment", "-c 'import textblob, services.sentiment.__main__'"
        )
    elif fast_path:
        sys.exit(f"there is no fast path '{fast_path}'")


gc.disable()  # or these imports would pay for collections that the command line puts off
without(sys.argv.pop(1))
gc.enable()
main()
