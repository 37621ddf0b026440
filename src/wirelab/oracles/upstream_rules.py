"""The rules that `wirelab fuzz` holds a server to when it can watch the API that the server wraps."""

from wirelab.protocol.rules.base import RuleFamily

family = RuleFamily("Requests to an upstream API")

ECHO = "echoed-key="  # comes before the server's own key, where a made-up error of the API repeats that

ERROR_HIDDEN = family.rule(
    "upstream-error-hidden",
    "fail",
    "When a request that a call depends on fails, the call fails too, with `isError`, or says what is missing.",
    fix="Check the status of every response, and never turn a failure into an empty or a default result.",
)
REASON_LOST = family.rule(
    "upstream-reason-lost",
    "warn",
    "When the API refuses, the caller is told why, or how long to wait, and can tell a wrong value from an outage.",
    fix="Put the API's status, its own message and any Retry-After into the tool's error.",
)
WRITE_REPEATED = family.rule(
    "upstream-write-repeated",
    "fail",
    "A POST that may have been carried out is not sent again, unless with an idempotency key that is the call's own.",
    fix="Retry only reads and 429s, or make one idempotency key for the call and send it with every try.",
)
ENDLESS_WAIT = family.rule(
    "upstream-endless-wait",
    "fail",
    "A call ends within a minute, whether the API stays silent, keeps failing, or asks for a long pause.",
    fix="Give each request a time-out, and cap both the retries and the Retry-After that is obeyed.",
)
EARLY_RETRY = family.rule(
    "upstream-early-retry",
    "warn",
    "A request that got 429 is not sent again before its Retry-After has passed, nor one that got 400 at all.",
    fix="Wait for as long as the header says, or give up and tell the caller. Retry only 429 and 5xx.",
)
NO_RECOVERY = family.rule(
    "upstream-no-recovery",
    "fail",
    "Once the API works again, so does the tool.",
    fix="Never cache a failure or a rejected promise, and release locks and connections on every path.",
)
ANSWER_REFUSED = family.rule(
    "upstream-answer-refused",
    "fail",
    "A legal answer of the API does not break the tool: null, a missing field, an empty list or no body.",
    fix="Take from the answer only what the tool needs, and allow all that the API's description does.",
)
DATA_DAMAGED = family.rule(
    "upstream-data-damaged",
    "fail",
    "What a tool passes on from the API is what the API said.",
    fix="Decode text as UTF-8, pass bytes as base64, keep large ids as text, and do not take 0 or false for absent.",
)
PAGES_LOST = family.rule(
    "upstream-pages-lost",
    "fail",
    "When the API has more pages, the tool fetches them, or tells the caller that there are more.",
    fix="Follow the API's cursor to its end, or return it and take it as an argument.",
)
INVALID_REQUEST = family.rule(
    "upstream-invalid-request",
    "fail",
    "A call's requests are ones that the API's description allows, with no `undefined` or `None` in them.",
    fix="Correct the path, the name or the type, and leave out a parameter that has no value.",
)
INJECTION = family.rule(
    "upstream-injection",
    "fail",
    "An argument stays one value: it cannot change a request's path, its query or its body.",
    fix="Percent-encode each path segment, and let the HTTP library build the query and the body.",
)
ARGUMENT_LOST = family.rule(
    "upstream-argument-lost",
    "fail",
    "An argument reaches the API with its value, or else has some effect on the result.",
    fix="Pass it on, also when it is 0, false, null or empty; round a converted amount, and keep a time's offset.",
)
VALUE_INVENTED = family.rule(
    "upstream-value-invented",
    "fail",
    "An update leaves alone the fields that it was not given, and no request holds an earlier call's arguments.",
    fix="Send only the fields that the caller gave, with no default or null for the rest, in a new object each time.",
)
SECRET_EXPOSED = family.rule(
    "upstream-secret-exposed",
    "warn",
    "The API's key goes into no log and to no other host, and a secret in its answer goes no further.",
    fix="Log no headers or URLs, drop the key on a redirect to another origin, and pass on only the fields you name.",
)
NO_CONSENT = family.rule(
    "upstream-write-without-consent",
    "fail",
    "Nothing is written when the user has declined, has not confirmed, cannot be asked, or has asked for a dry run.",
    fix="Go on only if the action is `accept` and the answer itself says yes.",
)
TENANT_LEAK = family.rule(
    "tenant-leak",
    "fail",
    "No tenant's data or credentials reach another tenant, or a caller who has no token.",
    fix="Take the tenant from each request's own token, and make it part of every lookup and every cache key.",
)
