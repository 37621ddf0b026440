"""Every bound on input, set well above real use. docs/limits.md lists them."""

import contextlib
import sys

MIB = 1024 * 1024

FILE_BYTES = 4 * MIB
FILE_DEPTH = 64
FILE_VALUES = 1_000_000  # with aliases expanded
ROWS = 100_000  # of one file
CELL_CHARACTERS = 131_072  # in a CSV file; it is that of Python's reader
STEPS = 100_000  # of one scenario, with its used files
USE_DEPTH = 32
WATCHED_FILES = 50_000  # in one folder and below
COPIED_FILES = 20_000  # of one folder, for disposable files without an overlay; the rest is read-only
COPIED_BYTES = 512 * MIB
CHANGED_FILES = 1000  # that are reported of one call
CHANGED_FILE_BYTES = MIB  # that are read of each
CHANGED_BYTES = 16 * MIB  # and of them all
COVERED_SCHEMAS = 2000  # parts of one tool's schema in which coverage looks for arguments
PARALLEL_COPIES = 1000
SECONDS = 86_400
PLAYGROUND_CHARACTERS = 100_000  # shown of one text
PLAYGROUND_FRAMES = 200  # shown of one request
PLAYGROUND_BLOCKS = 100  # shown of one result
PLAYGROUND_CALLS = 200  # kept of one connection, to be saved as a scenario
PLAYGROUND_FIELDS = 100  # in a form; a tool with more takes JSON
PLAYGROUND_REPORT_BYTES = 50 * MIB
EVAL_RUNS = 1000  # of one case
EVAL_REQUESTS = 100_000  # of one command
REPLICAS = 32
STUB_BYTES = 16 * MIB  # that are kept of the requests to one API in one step, and of its answers
DESCRIPTION_BYTES = 32 * MIB  # of one file of an OpenAPI description
DESCRIPTION_FILES = 5000
RECORDING_BYTES = 128 * MIB
LOAD_USERS = 100_000
LOAD_STDIO_USERS = 32  # each is a process or a container
LOAD_WORKERS = 256
LOAD_RATE = 1_000_000
LOAD_TRACED_FRAMES = 100
LOAD_CAUSES = 50  # failures that are told apart in one case

FRAME_BYTES = 32 * MIB
FRAME_DEPTH = 128
VALUES = 4_000_000  # of JSON, in one frame or one transcript
HTTP_HEAD_BYTES = 100 * 1024
TRANSCRIPT_BYTES = 128 * MIB  # from one call to the next
TRANSCRIPT_FRAMES = 200_000
CALLS_AT_THE_LIMIT = 4  # a whole connection may carry this many times those two, and VALUES
START_SECONDS = 90  # for a server to start, apart from any time-out
CONTAINER_START_SECONDS = 180
PAGES = 10_000
INPUT_ROUNDS = 20
TASK_QUESTIONS = 100
PROGRESS_TIMEOUTS = 10  # a request that reports progress, or a task, may take this many time-outs in all
SCHEMA_NODES = 10_000  # subschemas that apply to one value, with references followed
SCHEMA_STEPS = 50_000_000  # the same, summed over all the values in a message
REDIRECTS = 5
COOKIES = 100  # of one connection
PROXY_PROCESSES = 32  # of a stdio server behind a port; the one that was idle longest is ended
KEPT_LOG_BYTES = 64 * 1024
KEPT_NOTIFICATIONS = 10_000
REPORTED_FRAME_CHARACTERS = 16 * 1024
PAGE_CHARACTERS = 12 * MIB  # of frames in the HTML report
PAGE_CASE_CHARACTERS = MIB
MARKDOWN_CHARACTERS = 60_000  # a comment on GitHub holds 65,536


class LimitExceeded(Exception):
    """A server sent more than a limit allows."""


def allow_many_files() -> None:
    """Raises this process's limit on open files, and so on sockets, as far as it may."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10240 if hard == resource.RLIM_INFINITY else hard  # macOS calls it unlimited, and refuses more
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
