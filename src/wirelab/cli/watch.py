"""--watch: runs a command again whenever its files change."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from wirelab._util.errors import WirelabError
from wirelab._util.files import shown_path
from wirelab.cli.output import announce, complain
from wirelab.program.watching import Watcher

WatchToo = Callable[[Iterable[Path]], None]


def watch_and_run(run: Callable[[WatchToo], object], paths: Iterable[Path]) -> NoReturn:
    """Runs until Ctrl-C. A faulty file or a server that will not start is shown, and waited out."""
    watcher = Watcher()
    watcher.add([*paths, Path("lab.yaml")])
    while True:
        try:
            run(watcher.add)
        except WirelabError as error:
            complain(str(error), error.log)
        partly = ", in as many files as the limit allows" if watcher.is_partial else ""
        announce(f"Watching for changes{partly}; Ctrl-C ends.")
        first, *others = watcher.wait()
        announce(f"\n{shown_path(first)}{f' and {len(others):,} more' if others else ''} changed.")
