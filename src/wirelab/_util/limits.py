"""Every bound on input, set well above real use. docs/limits.md is generated from the comments."""

import contextlib
import sys

MIB = 1024 * 1024

# Past these, the exit status is 2 and nothing runs.
FILE_BYTES = 4 * MIB  # a scenario, a file of steps or rows, lab.yaml, an eval or a client's config file
FILE_DEPTH = 64  # levels of nesting in YAML
FILE_VALUES = 1_000_000  # values in a YAML file with its aliases expanded; 64 characters of text count as one
ROWS = 100_000  # rows of one file
CELL_CHARACTERS = 131_072  # characters in a cell of a CSV file, as Python's reader has it
STEPS = 100_000  # steps of one scenario, with its used files
USE_DEPTH = 32  # files that use one another
DESCRIPTION_BYTES = 32 * MIB  # one file of an OpenAPI description
DESCRIPTION_FILES = 5000  # files of one description
RECORDING_BYTES = 128 * MIB  # a recording of an API
PARALLEL_COPIES = 1000  # copies of a `parallel` step
REPLICAS = 32  # replicas of one server
SECONDS = 86_400  # seconds of a time-out, a sleep or a duration
LOAD_USERS = 100_000  # users under load
LOAD_STDIO_USERS = 32  # users on stdio, where each is a process or a container
LOAD_WORKERS = 256  # workers under load
LOAD_RATE = 1_000_000  # iterations a second under load
EVAL_RUNS = 1000  # runs of one case of an eval
EVAL_REQUESTS = 100_000  # requests of one `eval` command

# Past one of these, a case is incomplete.
FRAME_BYTES = 32 * MIB  # a frame after decompression; also a filled-in step, a snapshot, a golden or a copied file
FRAME_DEPTH = 128  # levels of nesting in a frame, whose numbers may reach 1.8e308, or 4,300 digits
VALUES = 4_000_000  # JSON values in a frame or a call, counted as its `,`, `[` and `{`
HTTP_HEAD_BYTES = 100 * 1024  # bytes in the head of an HTTP response
TRANSCRIPT_BYTES = 128 * MIB  # what a connection carries from one call to the next, except under load
TRANSCRIPT_FRAMES = 200_000  # frames from one call to the next
CALLS_AT_THE_LIMIT = 4  # how many times those bytes, frames and values a whole connection may carry
STUB_BYTES = 16 * MIB  # the requests to one API in one step, and its answers

# Past these, the step fails.
START_SECONDS = 90  # seconds for a server to start, apart from any time-out
CONTAINER_START_SECONDS = 180  # the same in a container
PAGES = 10_000  # pages of a listing, which has one time-out for them all
INPUT_ROUNDS = 20  # rounds of `input_required` in one call
TASK_QUESTIONS = 100  # questions of one task
PROGRESS_TIMEOUTS = 10  # time-outs that a task, or a call that reports progress, may take in all
SCHEMA_NODES = 10_000  # subschemas that apply to one value, with references followed
SCHEMA_STEPS = 50_000_000  # the same, summed over all the values in a message
REDIRECTS = 5  # redirects, which must keep to the origin

# These bound what is kept and shown, and refuse nothing. Assertions and rules always see a frame whole.
COPIED_FILES = 20_000  # files of a folder that is copied for disposable files; the rest is read-only
COPIED_BYTES = 512 * MIB  # the size of such a folder
CHANGED_FILES = 1000  # changed files that are reported of one call
CHANGED_FILE_BYTES = MIB  # what is read of each
CHANGED_BYTES = 16 * MIB  # what is read of them all
WATCHED_FILES = 50_000  # files that `--watch` watches in a folder and below; it says when there are more
COVERED_SCHEMAS = 2000  # parts of one tool's schema in which coverage looks for arguments
COOKIES = 100  # cookies of one connection
KEPT_LOG_BYTES = 64 * 1024  # bytes at the end of a server's log
KEPT_NOTIFICATIONS = 10_000  # notifications that wait for an `await`
REPORTED_FRAME_CHARACTERS = 16 * 1024  # characters of a frame in a report or a trace
PAGE_CHARACTERS = 12 * MIB  # frames in an HTML report
PAGE_CASE_CHARACTERS = MIB  # frames of one case in it
MARKDOWN_CHARACTERS = 60_000  # characters of a Markdown report; a comment on GitHub holds 65,536
LOAD_TRACED_FRAMES = 100  # frames that `load --trace` shows
LOAD_CAUSES = 50  # causes of failure that are told apart in one case under load
PROXY_PROCESSES = 32  # processes of a stdio server behind the proxy's port; the longest idle is ended
PLAYGROUND_CHARACTERS = 100_000  # characters that the playground shows of one text
PLAYGROUND_FRAMES = 200  # frames and log messages that it shows of one call
PLAYGROUND_BLOCKS = 100  # blocks that it shows of one result
PLAYGROUND_CALLS = 200  # calls that it keeps, to be saved as a scenario
PLAYGROUND_FIELDS = 100  # fields in one of its forms; a tool with more takes JSON
PLAYGROUND_REPORT_BYTES = 50 * MIB  # a load report that it opens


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
