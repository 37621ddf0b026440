"""timed_wirelab FILE ARGUMENT...: runs `wirelab`, and writes to FILE the CPU seconds of its own process."""

import atexit
import runpy
import sys
from pathlib import Path
from time import process_time

_file = Path(sys.argv.pop(1))
atexit.register(lambda: _file.write_text(str(process_time())))
runpy.run_module("wirelab", run_name="__main__")
