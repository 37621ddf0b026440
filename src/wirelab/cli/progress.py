"""Shows what a long command is doing, until its report comes."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wirelab._util.text import one_line

ShowProgress = Callable[[str, str], None]  # given a stage and what it is doing, which is empty once it is done


@contextmanager
def live_progress(is_wanted: bool = True) -> Iterator[ShowProgress]:
    """On a terminal, a line for each stage that has begun. They are gone at the end."""
    if os.environ.get("WIRELAB_PROGRESS") == "lines":  # for the playground, which tells them by the carriage return
        yield _print_line
        return
    if not (is_wanted and sys.stderr.isatty()):
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    doing = progress.TextColumn("{task.fields[doing]}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = (progress.SpinnerColumn(), "{task.description}", progress.TimeElapsedColumn(), doing)
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4, expand=True
    ) as display:

        def show(stage: str, text: str) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage, total=1, doing="")
            display.update(tasks[stage], completed=not text, doing=one_line(text) or "done")

        yield show


def _print_line(stage: str, text: str) -> None:
    sys.stderr.write(f"\r{stage}: {one_line(text) or 'done'}\n")  # in one write, as stages run side by side
