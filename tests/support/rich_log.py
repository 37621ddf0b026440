"""A log as rich lays it out, which the Python SDKs use where it is installed."""

import io
import logging

from rich.console import Console
from rich.logging import RichHandler


def as_rich_logs_it(message, error=None, repeated=False, width=80, **options):
    """An entry that is `repeated` within a second has no time."""
    console = Console(file=io.StringIO(), width=width, force_terminal=False, legacy_windows=False)
    handler = RichHandler(console=console, log_time_format="[%m/%d/%y %H:%M:%S]", **options)
    record = logging.LogRecord("mcp", logging.ERROR, "server.py", 544, message, (), None)
    record.exc_info = error and (type(error), error, error.__traceback__)
    for _ in range(1 + repeated):
        console.file = io.StringIO()
        handler.emit(record)
    return console.file.getvalue()
