"""How a request ended, and why no reply came. Verdicts rest on these; the words that go with them are for people."""

from enum import Enum, StrEnum, auto

# The codes of JSON-RPC errors.
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
MISSING_CAPABILITY = -32021
MISSING_RESOURCE_CODES = (-32002, INVALID_PARAMS)  # which one depends on the revision


class Outcome(StrEnum):
    """The values are those of a scenario's `outcome`, and of the reports."""

    OK = "ok"
    TOOL_ERROR = "tool-error"
    RPC_ERROR = "rpc-error"
    INPUT_REQUIRED = "input-required"  # the server asked for something that the caller had no answer to
    HTTP_ERROR = "http-error"  # an HTTP status in place of a reply, or a denial
    DISCONNECTED = "disconnected"
    TIMEOUT = "timeout"
    SILENCE = "silence"  # no reply came, and none can: the message was accepted or cancelled
    INVALID = "invalid"  # what came can be no reply at all
    UNFIRED = "unfired"  # the call ended before the point at which its fault was due


class Cause(Enum):
    """Why no reply came, where the outcome alone does not say."""

    NOT_STARTED = auto()  # the command could not be launched, or used up its allowance for starting
    REFUSED = auto()  # nothing listens
    UNRESOLVED = auto()  # the host has no address
    TLS = auto()
    NETWORK = auto()  # any other failure of a socket
    EXITED = auto()  # the process ended, with a status or by a signal
    STREAM_ENDED = auto()  # the server closed its stdout, its event stream or the response
    DROPPED = auto()  # the server dropped the connection
    BAD_HTTP = auto()
    NO_ENDPOINT = auto()  # an SSE stream named no URL to POST to
    GARBLED = auto()  # something came, but no client could use it as the reply
    IGNORED = auto()  # the server answered a later request, and not this one
    ENDLESS_PAGES = auto()
    ENDLESS_INPUT = auto()  # the server asked for input again and again
    STILL_WORKING = auto()  # progress kept coming, up to the longest wait
    TASK_CANCELLED = auto()
    KILLED = auto()  # on a transcript's note only: the process was ended with no chance to finish its line
    LIMIT = auto()  # the server sent more than one of Wirelab's limits allows
    CLOSED = auto()  # by us


# The server, and not we or the network, ended the connection.
ENDED_BY_SERVER = (Cause.EXITED, Cause.STREAM_ENDED, Cause.DROPPED, Cause.BAD_HTTP)
