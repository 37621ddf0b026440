"""The rules that `wirelab fuzz` holds a server's own tools, prompts and templates to."""

from wirelab.protocol.rules.base import RuleFamily

family = RuleFamily("Generated calls")

CRASH = family.rule(
    "call-crashes",
    "fail",
    "No call ends the server, or its connection.",
    fix="Check the input and refuse it with an error. Never exit, panic or leave a rejection unhandled in a handler.",
)
HANG = family.rule(
    "call-hangs",
    "fail",
    "A tool that answers one input quickly answers the others too. It is a warning if the input asks for much work.",
    fix="Look for a loop that does not advance, or a lock that is not released. If it is only slow, raise --timeout.",
)
UNHANDLED = family.rule(
    "unhandled-exception",
    "fail",
    "A call is served, or refused on purpose. No exception of the runtime or the database escapes the handler.",
    fix="Handle this input, or refuse it with a message that says what to change.",
)
INTERNAL = family.rule(
    "internal-error",
    "fail",
    "No call ends in an internal error, or in HTTP 500.",
    fix="Handle this input, or refuse it with a message that says what to change.",
)
BROKEN_RESULT = family.rule(
    "broken-result",
    "fail",
    "What a tool returns fits its `outputSchema`, so that the SDK has no cause to turn it into an error.",
    fix="Return a value that fits the schema on this path too, or widen the schema.",
)
NOT_DECODED = family.rule(
    "template-not-decoded",
    "fail",
    "A template's variables are percent-decoded before they are used.",
    fix="Decode each variable: clients encode them, as RFC 6570 says.",
)
LOST_UPDATE = family.rule(
    "lost-update",
    "fail",
    "Calls that succeed at the same time have the same effect as they have one by one.",
    fix="Put a lock or a transaction around read, change and write: models call tools in parallel.",
)
ANNOTATION = family.rule(
    "annotation-untrue",
    "fail",
    "`readOnlyHint`, `idempotentHint` and `destructiveHint: false` are true. It is a failure if a read-only tool "
    "makes a thing or changes a file that it is given, and otherwise a warning.",
    fix="Correct the annotation or the tool: clients use annotations to decide when to ask, and when to retry.",
)
DIFFERENCE = family.rule(
    "builds-differ",
    "fail",
    "With `--against`, both builds give the same answer to the same calls.",
    fix="If the change is meant, accept it with --baseline.",
)
HIDDEN_REFUSAL = family.rule(
    "hidden-refusal",
    "warn",
    "The reason for a refusal reaches the client.",
    fix="Raise the SDK's own error, such as ToolError or McpException: it withholds the message of any other.",
)
ERROR_NOT_FLAGGED = family.rule(
    "error-not-flagged",
    "warn",
    "A tool's failure has `isError: true`.",
    "Tools: Error Handling",
    "Set isError: without it, clients and models take the message for a success.",
)
RAW_ERROR = family.rule(
    "raw-error",
    "warn",
    "A refusal is in the author's words, and not in those of a library. It holds no SQL and no stack trace.",
    fix="Check the input first, and say which argument is wrong and why.",
)
MISLEADING = family.rule(
    "misleading-error",
    "warn",
    "A refusal names the real cause: a path that does not exist is not blamed on rights or on a missing program.",
    fix="Tell errors apart by their code, and do not give one message for all.",
)
GARBLED = family.rule(
    "garbled-text",
    "warn",
    "A result does not hold `NaN`, `undefined`, `[object Object]`, a negative count, an unparsed line in "
    "place of a path, or the like.",
    fix="Handle the missing or empty value before it is put into text.",
)
INVALID_ACCEPTED = family.rule(
    "invalid-accepted",
    "warn",
    "A tool that writes refuses a value outside its schema's enum or bounds.",
    fix="Validate the arguments against the schema, or correct the schema.",
)
VALID_REFUSED = family.rule(
    "valid-refused",
    "warn",
    "A call that the schema offers is not refused for its form: by a validator, by the API behind the tool, or for a "
    "blank option. Nor is SQL for how it is written, and it is a failure if a string in SQL is cut up.",
    fix="Handle the call, or stop offering it. Take a blank option as absent, and read SQL with a parser.",
)
READ_BACK = family.rule(
    "read-back",
    "warn",
    "What was stored reads back as it was sent. It is a failure if a plain text does and an awkward one does not.",
    fix="Store and return the value as it is, or refuse it. If it is changed on purpose, say so in the description.",
)
NOT_REMOVED = family.rule(
    "not-removed",
    "warn",
    "What was removed is gone.",
    fix="Remove it from every index and cache too.",
)
SIDE_EFFECT = family.rule(
    "side-effect",
    "warn",
    "A call changes only what it names, and a refusal or a dry run changes nothing. It is a failure if a dry run "
    "writes, or a refused call changes a file.",
    fix="Look for shared objects, reused ids, defaults that overwrite, and checks that come after the change.",
)
PAGES = family.rule(
    "pages-differ",
    "warn",
    "Pages add up to the whole list, and none is longer than its limit.",
    fix="Look for an offset that is out by one, and for a last page that is dropped or repeated.",
)
IGNORED = family.rule(
    "argument-ignored",
    "warn",
    "A filter leaves out what does not match, and a declared default is the one that is applied. It is a failure if "
    "`false` is taken for `true`.",
    fix="Apply the argument as the schema describes it. Take care with 0 and false, which are not absent.",
)
EXAMPLE_FAILS = family.rule(
    "example-fails",
    "fail",
    "A call that a scenario of `--from` expects to work does work.",
    fix="Mend the tool, or the scenario if the call is wrong.",
)
UNREACHED = family.rule(
    "never-reached",
    "warn",
    "Some call of each allowed tool, prompt and resource works, so that it can be tested.",
    fix="Give --from a scenario with a call of it that works.",
)
ANSWERS_DIFFER = family.rule(
    "answers-differ",
    "warn",
    "Calls that mean the same get the same answer. It is a failure if a query's rows depend on how it is written.",
    fix="Parse the argument, and do not search or add to its text. Resolve a path in the folder that is served.",
)
REPORT_UNTRUE = family.rule(
    "report-untrue",
    "warn",
    "A write that says it succeeded has changed something, and one that lists its changes lists them all.",
    fix="Build the result from what was done, and not from the arguments.",
)
DEGRADES = family.rule(
    "call-breaks-others",
    "warn",
    "Repeating a call does not make another tool stop working. It is a failure if that tool only reads.",
    fix="Give back each connection, lock and file on every path, or give long-lived ones a pool of their own.",
)
