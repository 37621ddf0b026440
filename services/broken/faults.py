"""The switches: what each does, where it applies, and which are on."""

import os
import sys
from typing import NamedTuple, NoReturn

STDIO = ("stdio",)
SSE = ("sse",)
STREAMABLE = ("streamable-http",)
HTTP = SSE + STREAMABLE
ALL = STDIO + HTTP
STATELESS = STDIO + STREAMABLE


class Fault(NamedTuple):
    transports: tuple[str, ...]
    effect: str


FAULTS = {
    # Framing
    "log-at-start": Fault(STDIO, "Prints a banner on stdout"),
    "log-during-call": Fault(STDIO, "Prints a line on stdout during each tool call"),
    "log-at-exit": Fault(STDIO, "Prints a line on stdout when stdin closes"),
    "json-log": Fault(STDIO, "Prints a JSON log record on stdout"),
    "lsp-framing": Fault(STDIO, "Reads and writes Content-Length headers in place of lines"),
    "pretty-json": Fault(STDIO, "Spreads each message over several lines"),
    "no-newline": Fault(STDIO, "Ends no message with a newline"),
    "unflushed": Fault(STDIO, "Holds its replies until it exits"),
    "replies-on-stderr": Fault(STDIO, "Writes its replies to stderr"),
    "chunk-is-message": Fault(STDIO, "Drops a line that arrives in two pieces"),
    "first-line-only": Fault(STDIO, "Reads only the first line of each chunk"),
    "unicode-line-breaks": Fault(STDIO, "Also splits its input at U+2028"),
    "crlf-refused": Fault(STDIO, "Drops a line that ends in CRLF"),
    "blank-line-fatal": Fault(STDIO, "Exits on an empty line"),
    "bad-line-fatal": Fault(ALL, "Exits on text that is not JSON"),
    "bad-bytes-fatal": Fault(ALL, "Exits on bytes that are not UTF-8"),
    "non-object-fatal": Fault(ALL, "Exits on JSON that is not an object"),
    "large-request-fatal": Fault(ALL, "Exits on a message over 64 KiB"),
    "bad-line-ignored": Fault(STDIO, "Does not answer text that is not JSON"),
    "bad-line-hangs": Fault(STDIO, "Stops reading after text that is not JSON"),
    "not-utf8": Fault(ALL, "Reads its input as Latin-1"),
    "text-replaced": Fault(ALL, "Reads what is not ASCII in a prompt's name as question marks"),
    "latin1-output": Fault(ALL, "Writes its output as Latin-1"),
    "nan-output": Fault(ALL, "Writes NaN in a result"),
    "duplicate-keys": Fault(ALL, "Writes isError twice in a result, as true and as false"),
    "batched-progress": Fault(STDIO + SSE, "Sends each progress notification in a batch"),
    "length-in-characters": Fault(STREAMABLE, "Counts Content-Length in characters, not bytes"),
    "wrong-event-name": Fault(HTTP, "Names its SSE events 'response'"),
    # Ids and envelopes
    "id-changes-type": Fault(ALL, 'Answers the id "7" as 7'),
    "id-zero-ignored": Fault(ALL, "Takes a request with the id 0 for a notification"),
    "id-truncated": Fault(ALL, "Cuts numeric ids to 32 bits"),
    "string-id-refused": Fault(ALL, "Refuses ids that are strings"),
    "error-loses-id": Fault(ALL, "Sends errors with a null id"),
    "duplicate-reply": Fault(ALL, "Answers tools/list twice"),
    "answers-notification": Fault(ALL, "Answers notifications, with a null id"),
    "answers-unknown-notification": Fault(ALL, "Answers a notification that it does not know with an error"),
    "no-jsonrpc-field": Fault(ALL, "Leaves jsonrpc out of its errors"),
    "result-and-error": Fault(ALL, "Sends error: null beside each result"),
    "error-code-is-text": Fault(ALL, "Sends error codes as strings"),
    "null-id-on-parse-error": Fault(ALL, "Sends id: null with a parse error"),
    "notification-has-id": Fault(ALL, "Gives its progress notifications a null id"),
    "jsonrpc-unchecked": Fault(ALL, "Serves a request of JSON-RPC 1.0"),
    "answers-response": Fault(STDIO + SSE, "Answers a response that it did not ask for with an error"),
    "response-200": Fault(STREAMABLE, "Accepts a client's response with 200 and a body"),
    "stray-cancel": Fault(ALL, "Cancels the client's tool call, and then answers it"),
    "bad-meta-key": Fault(ALL, "Has a _meta key with a space in it"),
    # Lifecycle
    "dies-at-launch": Fault(ALL, "Exits at once, with the cause on stderr"),
    "aborts": Fault(STDIO, "Dies of a signal at initialize"),
    "orphan": Fault(STDIO, "Stays alive after stdin closes, once a tool has run"),
    "ignores-eof": Fault(STDIO, "Stays alive after stdin closes"),
    "crash-on-eof": Fault(STDIO, "Exits with status 1 when stdin closes"),
    "leaves-child": Fault(STDIO, "Leaves a child process running when it exits"),
    "claims-any-revision": Fault(ALL, "Echoes whatever revision initialize offers"),
    "claims-old-revisions": Fault(ALL, "Echoes any revision that is older than its newest"),
    "refuses-unknown-revision": Fault(ALL, "Answers an unknown revision with an error, not an offer"),
    "lists-revisions-in-error": Fault(ALL, "Answers an unknown revision with an error that lists its own"),
    "never-echoes-revision": Fault(ALL, "Offers 2025-06-18 to a newer client, and 2025-03-26 when asked for that"),
    "invents-revision": Fault(ALL, "Answers initialize with the revision '1.0'"),
    "initialize-refused": Fault(ALL, "Answers initialize with an internal error"),
    "no-server-info": Fault(ALL, "Leaves serverInfo out of the initialize result"),
    "no-ping": Fault(ALL, "Answers ping with -32601"),
    "ping-not-empty": Fault(ALL, "Answers ping with a status"),
    "early-request": Fault(STDIO + SSE, "Asks for roots before it has answered initialize"),
    "second-initialize-fatal": Fault(ALL, "Exits on a second initialize"),
    "uninitialized-fatal": Fault(STDIO + SSE, "Exits on a request that comes before initialize"),
    "strict-initialize": Fault(ALL, "Refuses client capabilities that it does not know"),
    # The stateless revision
    "half-migrated": Fault(STATELESS, "Leaves resultType out of tools/list"),
    "no-cache-hints": Fault(STATELESS, "Leaves ttlMs and cacheScope out of resources/read"),
    "cache-scope-varies": Fault(STATELESS, "Changes cacheScope from page to page"),
    "no-discover": Fault(STATELESS, "Serves stateless requests but not server/discover"),
    "needs-discover": Fault(STDIO, "Refuses stateless requests until server/discover was called"),
    "advertises-unserved-revision": Fault(STATELESS, "Lists 2025-11-25 in server/discover and has no initialize"),
    "stateless-any-revision": Fault(STATELESS, "Serves a stateless request of any revision"),
    "checks-revision-once": Fault(STDIO, "Checks the revision of only its first stateless requests"),
    "meta-unchecked": Fault(STATELESS, "Serves a stateless request that lacks clientCapabilities"),
    "list-varies": Fault(STATELESS, "Lists another tool to some clients"),
    "retired-error-code": Fault(STATELESS, "Sends -32002 for a missing resource in every revision"),
    "stateless-missing-empty": Fault(STATELESS, "Answers a stateless read of a missing resource with empty contents"),
    "stateless-server-request": Fault(STATELESS, "Sends a ping during a stateless call"),
    "unasked-log": Fault(STATELESS, "Logs during a stateless call that set no log level"),
    "listen-unacknowledged": Fault(STATELESS, "Starts subscriptions/listen with no acknowledgement"),
    "listen-untagged": Fault(STATELESS, "Leaves the subscription id out"),
    "listen-unfiltered": Fault(STATELESS, "Sends a listener notifications that it did not choose"),
    "empty-input-required": Fault(STATELESS, "Sends input_required with no requests and no state"),
    "state-unchecked": Fault(STATELESS, "Accepts an altered requestState"),
    "unknown-result-type": Fault(STATELESS, "Answers fail with a resultType of its own"),
    "unagreed-task": Fault(STATELESS, "Answers fail with a task, with no such extension agreed"),
    "change-without-listen": Fault(STATELESS, "Sends list_changed to a stateless client that does not listen"),
    "meta-revision-optional": Fault(STATELESS, "Serves a stateless request that lacks protocolVersion"),
    "serves-dropped-methods": Fault(STATELESS, "Answers a stateless ping"),
    "anonymous-discover": Fault(STATELESS, "Leaves serverInfo out of server/discover"),
    "bad-traceparent": Fault(STATELESS, "Sends a traceparent that is only a number"),
    "calls-change-list": Fault(STREAMABLE, "Lists one more tool on a connection that has made a stateless call"),
    # Capabilities
    "declared-not-implemented": Fault(ALL, "Declares prompts and answers their methods with -32601"),
    "subscribe-not-implemented": Fault(ALL, "Declares resource subscriptions and answers them with -32601"),
    "undeclared-tools": Fault(ALL, "Serves tools without declaring them"),
    "undeclared-logging": Fault(ALL, "Logs without declaring logging"),
    "unasked-list-changed": Fault(ALL, "Sends list_changed without declaring listChanged"),
    "ignores-client-capabilities": Fault(ALL, "Asks for elicitation from a client that did not declare it"),
    "log-level-ignored": Fault(ALL, "Logs below the level that the client set"),
    "log-level-refused": Fault(ALL, "Refuses the log level notice"),
    "unasked-update": Fault(ALL, "Sends resource updates to a client that did not subscribe"),
    "answer-never-read": Fault(ALL, "Asks for elicitation and never reads the client's answer"),
    "undeclared-completions": Fault(ALL, "Completes arguments without declaring completions"),
    "nested-form": Fault(ALL, "Asks for an object in a form"),
    "password-form": Fault(ALL, "Asks for a password in a form"),
    "unanswered-tool-use": Fault(ALL, "Asks for sampling with a tool use that has no result"),
    # Lists, schemas and content
    "cursor-loop": Fault(ALL, "Gives a nextCursor that leads to the same page"),
    "endless-pages": Fault(ALL, "Gives every page of tools a fresh cursor, and takes 0.2 s over each"),
    "cursor-refused": Fault(ALL, "Refuses its own cursor"),
    "pages-overlap": Fault(ALL, "Repeats the last item of a page on the next"),
    "null-cursor": Fault(ALL, "Ends a list with nextCursor: null"),
    "any-cursor": Fault(ALL, "Answers a nonsense cursor with the first page"),
    "order-varies": Fault(ALL, "Lists its resources in another order each time"),
    "listing-changes-list": Fault(STDIO + SSE, "Sends list_changed whenever its prompts are listed"),
    "bad-input-schema": Fault(ALL, "Leaves type: object out of an inputSchema"),
    "required-null": Fault(ALL, "Has required: null in an inputSchema"),
    "invalid-schema-type": Fault(ALL, "Has type: str in an inputSchema"),
    "dangling-ref": Fault(ALL, "Has a $ref that leads nowhere"),
    "schema-bomb": Fault(ALL, "Has an outputSchema of 40 nested allOfs that each refer twice to the next"),
    "required-undefined": Fault(ALL, "Requires an argument that it does not define"),
    "array-without-items": Fault(ALL, "Has an array argument with no items"),
    "bad-tool-name": Fault(ALL, "Has a tool with a space in its name"),
    "no-description": Fault(ALL, "Has a tool with no description"),
    "bad-header-annotation": Fault(STATELESS, "Has an x-mcp-header that is not a header name"),
    "output-mistyped": Fault(ALL, "Returns the sum of add as a string"),
    "output-missing": Fault(ALL, "Returns no structuredContent from add"),
    "output-without-text": Fault(ALL, "Returns structuredContent with empty content"),
    "is-error-is-text": Fault(ALL, 'Sends isError: "false"'),
    "bad-base64": Fault(ALL, "Sends binary content as a data: URL"),
    "bad-uri": Fault(ALL, "Lists a resource whose URI has no scheme"),
    "uri-with-space": Fault(ALL, "Lists a resource whose URI has a space in it"),
    "bad-media-type": Fault(ALL, "Puts an image of the type png in a prompt"),
    "audio-too-early": Fault(ALL, "Agrees only on 2024-11-05, and sends audio from picture"),
    "path-traversal": Fault(ALL, "Serves a folder's files, and follows .. out of it to any probe.txt"),
    "listed-resource-missing": Fault(ALL, "Cannot read a resource that it lists"),
    "listed-tool-missing": Fault(ALL, "Does not know a tool that it lists"),
    "system-role": Fault(ALL, "Gives a prompt message the role system"),
    "resource-type-differs": Fault(ALL, "Reads a resource with another MIME type than it lists"),
    "too-many-completions": Fault(ALL, "Completes an argument with 101 values"),
    "object-as-text": Fault(ALL, "Returns the text '[object Object]' from echo"),
    "optional-needed": Fault(ALL, "Fails in slow without the optional label"),
    # Legal but unusual requests
    "params-required": Fault(ALL, "Refuses a request with no params"),
    "meta-refused": Fault(ALL, "Refuses unknown keys in _meta"),
    "arguments-required": Fault(ALL, "Refuses a tool call with no arguments key"),
    "unknown-notification-fatal": Fault(ALL, "Exits on a notification that it does not know"),
    "stray-response-fatal": Fault(ALL, "Exits on a response that it did not ask for"),
    "no-batches": Fault(ALL, "Refuses batches in 2025-03-26"),
    "exact-content-type": Fault(HTTP, "Refuses a Content-Type with a charset"),
    "exact-accept": Fault(STREAMABLE, "Refuses an Accept header in another order"),
    "version-header-needed": Fault(STREAMABLE, "Refuses a request in a session with no MCP-Protocol-Version"),
    "no-chunked-bodies": Fault(HTTP, "Refuses a chunked request body"),
    # Error reporting
    "unknown-method-ignored": Fault(ALL, "Never answers an unknown method"),
    "unknown-method-succeeds": Fault(ALL, "Answers an unknown method with an empty result"),
    "unknown-method-wrong-code": Fault(ALL, "Answers an unknown method with -32603 in the handshake era"),
    "unknown-tool-succeeds": Fault(ALL, "Answers an unknown tool with a success"),
    "unknown-tool-is-error": Fault(ALL, "Answers an unknown tool with isError"),
    "missing-resource-empty": Fault(ALL, "Answers a missing resource with empty contents in the handshake era"),
    "missing-resource-wrong-code": Fault(ALL, "Answers a missing resource with -32603 in the handshake era"),
    "unknown-prompt-succeeds": Fault(ALL, "Answers an unknown prompt with no messages"),
    "arguments-unchecked": Fault(ALL, "Runs a tool whatever its arguments"),
    "prompt-unchecked": Fault(ALL, "Serves a prompt without its required argument"),
    "completion-unchecked": Fault(ALL, "Completes a request that names no argument"),
    "uri-unchecked": Fault(ALL, "Serves a resource for text that is no URI"),
    "bad-arguments-fatal": Fault(ALL, "Exits on invalid tool arguments"),
    "error-not-flagged": Fault(ALL, "Reports a tool's failure without isError"),
    "leaks-traceback": Fault(ALL, "Puts a traceback in its errors"),
    "traceback-page": Fault(HTTP, "Puts a stack trace in its HTML error pages"),
    "tool-error-hidden": Fault(ALL, "Reports a tool's failure as the error -32603"),
    "tool-hangs": Fault(ALL, "Never answers a call of fail"),
    "bad-json-500": Fault(HTTP, "Answers a body that is not JSON with 500"),
    # Progress and cancellation
    "progress-backwards": Fault(ALL, "Counts progress down"),
    "progress-wrong-token": Fault(ALL, "Sends progress with a token of its own"),
    "progress-after-reply": Fault(STDIO + SSE, "Sends progress after the reply"),
    "progress-over-total": Fault(ALL, "Sends progress beyond its total"),
    "buffered-stream": Fault(ALL, "Holds progress back until the call ends"),
    "crash-on-cancel": Fault(ALL, "Exits when a running call is cancelled"),
    "cancel-ignored": Fault(STDIO, "Carries on with a cancelled stateless call"),
    "old-cancel-ignored": Fault(ALL, "Carries on with a cancelled call in the handshake era"),
    "gzip-buffers": Fault(STREAMABLE, "Holds a stream back until its end, for a client that accepts gzip"),
    "cancel-stops-all": Fault(ALL, "Cancels every running call of the client"),
    # Concurrency
    "one-call-blocks-all": Fault(ALL, "Serves one request at a time"),
    "drops-when-busy": Fault(ALL, "Drops a request that arrives during a tool call"),
    "refuses-when-busy": Fault(ALL, "Refuses a call of slow while another runs"),
    "swapped-replies": Fault(ALL, "Answers overlapping tool calls with the newest call's result"),
    "crossed-replies": Fault(HTTP, "Keeps results by request id alone, across clients"),
    "lost-writes": Fault(ALL, "Loses notes that are remembered at the same time"),
    "single-client": Fault(HTTP, "Refuses a second client while one is connected"),
    "at-capacity": Fault(STREAMABLE, "Answers a second client with 503"),
    # Sessions
    "dead-session-400": Fault(STREAMABLE, "Answers an ended session with 400"),
    "session-survives-delete": Fault(STREAMABLE, "Accepts DELETE and keeps the session"),
    "any-session": Fault(STREAMABLE, "Serves a session id that it never issued"),
    "error-ends-session": Fault(STREAMABLE, "Ends a session that sends an unknown method"),
    "stream-not-freed": Fault(STREAMABLE, "Refuses a session's second GET stream, even after the first has closed"),
    "session-id-with-space": Fault(STREAMABLE, "Issues session ids with a space in them"),
    "guessable-session": Fault(STREAMABLE, "Numbers its sessions 1, 2, 3"),
    "delete-ends-all": Fault(STREAMABLE, "Ends every session on one DELETE"),
    "leaving-client-breaks": Fault(HTTP, "Answers 500 for ever once a client has left during a call"),
    "repeated-event-ids": Fault(STREAMABLE, "Starts event ids again on each stream"),
    "message-on-two-streams": Fault(STREAMABLE, "Copies progress to the GET stream"),
    "log-on-two-streams": Fault(STREAMABLE, "Copies log messages to the GET stream"),
    "reply-on-get-stream": Fault(STREAMABLE, "Copies replies to the GET stream"),
    "replays-other-streams": Fault(STREAMABLE, "Replays every stream's events on resumption"),
    # HTTP
    "redirect": Fault(STREAMABLE, "Redirects /mcp to /mcp/"),
    "origin-unchecked": Fault(HTTP, "Serves any Origin"),
    "origin-prefix": Fault(HTTP, "Serves any Origin that starts like a local one"),
    "origin-400": Fault(STREAMABLE, "Refuses a foreign Origin with 400"),
    "origin-on-post-only": Fault(HTTP, "Checks Origin only on POST"),
    "cors-hides-session": Fault(STREAMABLE, "Allows web pages, and does not expose Mcp-Session-Id to them"),
    "host-unchecked": Fault(HTTP, "Serves any Host"),
    "version-header-ignored": Fault(STREAMABLE, "Serves any MCP-Protocol-Version"),
    "routing-headers-ignored": Fault(STREAMABLE, "Does not compare Mcp-Method, Mcp-Name and Mcp-Param-* with the body"),
    "param-header-optional": Fault(STREAMABLE, "Compares an Mcp-Param header only if it is there"),
    "version-header-optional": Fault(STREAMABLE, "Lists only 2026-07-28, and serves it with no version header"),
    "version-mismatch-200": Fault(STREAMABLE, "Answers a version header unlike the body with 200 and -32603"),
    "base64-header-refused": Fault(STREAMABLE, "Compares headers without decoding base64"),
    "errors-are-200": Fault(STREAMABLE, "Sends every stateless error with status 200"),
    "notification-200": Fault(STREAMABLE, "Accepts a notification with 200 and a body"),
    "wrong-content-type": Fault(STREAMABLE, "Sends JSON as text/plain"),
    "stream-left-open": Fault(STREAMABLE, "Keeps a POST's stream open after the reply"),
    "get-404": Fault(STREAMABLE, "Answers GET with 404"),
    "delete-500": Fault(STREAMABLE, "Answers DELETE with 500"),
    "put-fatal": Fault(HTTP, "Exits on PUT"),
    "no-endpoint-event": Fault(SSE, "Opens its stream with no endpoint event"),
    "foreign-endpoint": Fault(SSE, "Names an endpoint on another origin"),
    "endpoint-404": Fault(SSE, "Names an endpoint that it does not serve"),
    "reply-in-post": Fault(SSE, "Replies in the POST's body, not on the stream"),
    # Authorization: these need --token or --issuer, and imply --token secret without either
    "login-undiscoverable": Fault(HTTP, "Is an OAuth server, and has no resource metadata"),
    "metadata-without-issuer": Fault(HTTP, "Leaves authorization_servers out of its resource metadata"),
    "metadata-wrong-resource": Fault(HTTP, "Names another resource in its metadata"),
    "metadata-wrong-host": Fault(HTTP, "Names a resource on another host in its metadata"),
    "plain-http-issuer": Fault(HTTP, "Names a public authorization server without HTTPS"),
    "no-challenge": Fault(HTTP, "Refuses an invalid token with no WWW-Authenticate"),
    "no-token-403": Fault(HTTP, "Refuses a missing token with 403"),
    "bad-token-500": Fault(HTTP, "Answers an invalid token with 500"),
    "any-token": Fault(HTTP, "Accepts any bearer token"),
    "token-optional": Fault(HTTP, "Refuses a bad token, and serves a client with none"),
    "token-in-query": Fault(HTTP, "Accepts a token in the query string"),
    "session-is-login": Fault(HTTP, "Asks for no token once there is a session"),
    "signature-unchecked": Fault(HTTP, "Does not verify a JWT's signature (with --issuer)"),
    "expiry-unchecked": Fault(HTTP, "Accepts an expired JWT (with --issuer)"),
    "audience-unchecked": Fault(HTTP, "Accepts a JWT for another audience (with --issuer)"),
    "session-shared": Fault(HTTP, "Lets one subject use another's session (with --issuer)"),
}
AUTH_FAULTS = frozenset(list(FAULTS)[list(FAULTS).index("login-undiscoverable") :])

# Legal but unusual behaviour, which a client must take in its stride.
ODDITIES = {
    "old-revision": Fault(ALL, "Speaks only 2025-06-18, and answers any other offer with an error that lists it"),
    "busy-once": Fault(STREAMABLE, "Answers its first server/discover with 503 and Retry-After"),
    "locks": Fault(STDIO, "Exits at once while another of it runs for the same parent, or holds BROKEN_LOCK"),
    "gzip": Fault(STREAMABLE, "Compresses JSON for a client that accepts gzip, or states no preference"),
    "sticky-cookie": Fault(STREAMABLE, "Finds a session only with the cookie that initialize set"),
    "asks-again": Fault(STATELESS, "Asks again whenever the user declines"),
    "needs-roots": Fault(STATELESS, "Reads a resource statelessly only for a client that has roots"),
    "defers": Fault(STATELESS, "Puts off each stateless read and prompt once, with a requestState"),
    "moving-cursor": Fault(ALL, "Lists its tools three to a page, all under one cursor"),
    "slash-in-argument": Fault(ALL, "Has x-mcp-header on an argument named a/b"),
    "dotted-name": Fault(ALL, "Has a tool named small.picture"),
    "late-newline": Fault(STDIO, "Writes the newline of its first reply a second after the rest"),
    "slow-threads": Fault(STDIO, "Ends its main thread at EOF, and the others 0.3 s later"),
    "expiring-sessions": Fault(STREAMABLE, "Ends each session after 30 requests"),
    "no-resumption": Fault(STREAMABLE, "Refuses Last-Event-ID with 400 and a JSON-RPC error"),
    "gateway": Fault(STREAMABLE, "Refuses mismatched headers with a plain 400, as an intermediary may"),
    "no-get-stream": Fault(STREAMABLE, "Answers GET and DELETE with 405"),
    "late-delete": Fault(STREAMABLE, "Forgets a session 0.2 s after its DELETE"),
    "one-bad-gateway": Fault(STREAMABLE, "Answers the first request with a negative id with 502"),
    "flaky-gateway": Fault(STREAMABLE, "Answers the first of each kind of odd request with 502, and one after a PATCH"),
    "refuses-large": Fault(HTTP, "Answers a body over 64 KiB with 413"),
    "refuses-origins": Fault(HTTP, "Refuses every request that has an Origin"),
    "confirms-cancel": Fault(ALL, "Answers a cancelled call of the handshake era with an error"),
    "any-folder": Fault(ALL, "Serves a probe.txt from any folder, by its own name too"),
    "logs-replies": Fault(STDIO, "Writes its first reply to stderr, and to stdout a second later"),
    "moved-stream": Fault(SSE, "Redirects /sse to /sse/ with 302"),
    "other-origin": Fault(SSE, "Names its endpoint by the other of localhost and 127.0.0.1"),
    "static-token": Fault(HTTP, "Wants the bearer token, and has no OAuth"),
    "own-issuer": Fault(HTTP, "Agrees only on 2025-03-26, and is its own authorization server"),
    "open-greeting": Fault(HTTP, "Wants the token only after the handshake or server/discover"),
    "tenant-header": Fault(HTTP, "Wants the token, and X-Tenant: acme"),
}
AUTH_ODDITIES = frozenset(list(ODDITIES)[list(ODDITIES).index("static-token") :])
SWITCHES = FAULTS | ODDITIES

_switches = dict.fromkeys(SWITCHES, False)


def switch_on(name: str) -> None:
    _switches[name] = True


def used_up(name: str) -> bool:
    """Whether a switch is on, which turns it off."""
    was_on, _switches[name] = _switches[name], False
    return was_on


def on(name: str) -> bool:
    return _switches[name]


def die_if(name: str) -> None:
    if on(name):
        die(f"fault {name}")


def die(cause: str) -> NoReturn:
    """End the whole process from any thread, as an uncaught exception does in Node."""
    print(f"broken: fatal: {cause}", file=sys.stderr, flush=True)
    os._exit(1)
