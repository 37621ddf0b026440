"""Where the REPL's `save` and `proxy --record` write."""

from functools import partial
from pathlib import Path

from wirelab.cli.options import ConnectionFlags
from wirelab.cli.output import check_writable, write
from wirelab.interactive import saving
from wirelab.lab.targets import Target


class Saver(saving.Saver):
    """Refuses a file that cannot be written before the session, not after it."""

    def __init__(self, path: Path, text: str, target: Target, flags: ConnectionFlags) -> None:
        super().__init__(path, text, target, flags, partial(write, str(path)))
        check_writable(str(path))
