"""What each thing on the wire is for, in a learner's words."""

METHODS = {
    "initialize": "The handshake: the client offers a revision and says what it can do.",
    "notifications/initialized": "The client ends the handshake. A notification has no id and gets no reply.",
    "server/discover": "The client asks what the server speaks. This revision has no handshake and no session.",
    "ping": "Asks whether the other side is still there.",
    "tools/list": "The client asks which tools there are.",
    "tools/call": "The client calls a tool.",
    "resources/list": "The client asks which resources there are.",
    "resources/templates/list": "The client asks for the patterns of resource URIs.",
    "resources/read": "The client reads a resource.",
    "resources/subscribe": "The client asks to be told when a resource changes.",
    "resources/unsubscribe": "The client ends a subscription.",
    "subscriptions/listen": "The client opens a stream for the changes that it names.",
    "prompts/list": "The client asks which prompts there are.",
    "prompts/get": "The client has a prompt filled in.",
    "completion/complete": "The client asks for ways to complete an argument.",
    "logging/setLevel": "The client chooses how much of the server's log it gets.",
    "elicitation/create": "The server asks the user a question, through the client.",
    "sampling/createMessage": "The server asks the client's language model for a reply.",
    "roots/list": "The server asks which folders it may work in.",
    "notifications/progress": "The server says how far a request has come.",
    "notifications/message": "A line of the server's log.",
    "notifications/cancelled": "The sender no longer wants the reply to a request.",
    "notifications/subscriptions/acknowledged": "The server confirms which changes it will report.",
    "notifications/resources/updated": "A resource has changed.",
    "notifications/resources/list_changed": "The list of resources has changed.",
    "notifications/tools/list_changed": "The list of tools has changed.",
    "notifications/prompts/list_changed": "The list of prompts has changed.",
}
HANDSHAKE_REPLY = "The server names the revision that both will use, and what it can do."
TOOL_ERROR = "The tool failed. That is a result with isError, which a model can read, and not a protocol error."
INPUT_REQUIRED = "The server needs input first. The client will send the request again, with the answers."
RPC_ERROR = "A JSON-RPC error: the request was not carried out."
NOT_A_MESSAGE = "This is not a JSON-RPC message, though it stands where one belongs."

# By the first word of an HTTP head or an event.
CARRIERS = {
    "GET": "The client opens a stream on which the server can speak.",
    "DELETE": "The client ends its session.",
    "202": "Accepted. This response carries no reply.",
    "401": "The server wants credentials, or does not accept these.",
    "403": "The server will not let this caller do that.",
    "endpoint:": "The server names the address that the client must POST to.",
    "message:": "An event with an id and no data, from which a broken stream could be resumed.",
}

TRANSPORTS = {
    "stdio": "The server is a child process. Each message is one line of JSON on its standard input or output.",
    "sse": "The client keeps one GET open, and all that the server says comes down it as events. "
    "The client's messages go in POSTs, to the address that the first event names.",
    "streamable-http": "Each of the client's messages is a POST. The response carries the reply, "
    "as JSON or as a stream of events.",
}
