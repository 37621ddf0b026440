"""The table of verbs. The file format, the executor, the comparison, `load` and the recorder all read it."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from wirelab._util import limits
from wirelab._util.models import Field, Strict
from wirelab.lab.upstream.routes import Route
from wirelab.program import senders
from wirelab.program.senders import ServiceArguments

Text = Annotated[str, Field(min_length=1)]
Variable = Annotated[str, Field(pattern=r"^\$\{[^{}]+\}$")]


@dataclass(frozen=True, eq=False)
class Verb:
    name: str
    value: Any  # the type of what follows it in a file
    description: str  # for editors
    send: senders.Sender
    keys: str = ""  # those that it takes, of the keys that not every verb does
    method: str = ""  # the request that it always sends
    arguments: type[Strict] | None = None  # the model of its `with`, unless that is the server's to judge
    connects: bool = True  # it needs an open connection
    is_call: bool = True  # it sends a message every time, so a load test must reach it
    has_reply: bool = True  # the frame that ends it is the server's reply to a well-formed request
    has_payload: bool = True  # cases are compared on more than its outcome
    runs_alone: bool = False  # it changes what other cases share, so it cannot run beside them, nor under load
    beyond_sdk: str = ""  # completes "the SDK's client cannot"


_REQUEST = "parallel progress log_level answer fault headers until golden may_refuse"
_NO_MESSAGE: dict[str, Any] = {"connects": False, "is_call": False, "has_reply": False, "has_payload": False}

# fmt: off
VERBS = {verb.name: verb for verb in (
    Verb("call", Text, "Calls this tool", senders.call, f"with task {_REQUEST}", "tools/call"),
    Verb("prompt", Text, "Gets this prompt", senders.prompt, f"with {_REQUEST}", "prompts/get"),
    Verb("read", Text, "Reads the resource with this URI", senders.read, _REQUEST, "resources/read"),
    Verb("list", Literal["tools", "resources", "templates", "prompts"], "Lists these, with all pages joined",
         senders.list_all, "parallel progress log_level headers until golden"),
    Verb("request", Text, "Sends a request with this method", senders.request, f"with {_REQUEST}"),
    Verb("notify", Text, "Sends a notification with this method", senders.notify, "with parallel headers",
         has_reply=False, has_payload=False),
    Verb("raw", str, "Sends this text as it is", senders.raw, "parallel answer fault headers golden",
         has_reply=False, beyond_sdk="send `raw` text"),
    Verb("subscribe", Text, "A resource's URI, or tools, resources or prompts", senders.subscribe, "headers",
         is_call=False, has_payload=False),
    Verb("await", Text, "Waits for a notification with this method", senders.wait_for, "golden", is_call=False),
    Verb("connect", Literal["fresh", "resume"], "Opens a new connection, or resumes a call that was cut",
         senders.connect, **_NO_MESSAGE),
    Verb("service", Literal["restart", "kill", "start", "pause", "unpause", "isolate", "rejoin"],
         "Acts on the server's container or process", senders.service, "with", **_NO_MESSAGE,
         arguments=ServiceArguments, runs_alone=True,
         beyond_sdk="play `service` steps, as it keeps its process and its reconnections to itself"),
    Verb("hook", Text, "Runs this hook of lab.yaml, with `with` as its input", senders.hook, "with until golden",
         **_NO_MESSAGE, runs_alone=True),
    Verb("stub", Text, "Sets how this helper of lab.yaml answers a route", senders.stub, "with",
         **_NO_MESSAGE, arguments=Route, runs_alone=True),
    Verb("sleep", Annotated[float, Field(ge=0, le=limits.SECONDS)] | Variable, "Waits for so many seconds",
         senders.sleep, "until", **_NO_MESSAGE),
)}
# fmt: on

METHODS = {verb.name: verb.method for verb in VERBS.values() if verb.method}
