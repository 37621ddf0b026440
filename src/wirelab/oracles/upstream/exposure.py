"""Looks where secrets go: the API's key into the log or to another host, and the API's secret fields to the caller."""

import re
from collections.abc import Iterator
from functools import partial
from time import sleep

from wirelab._util import secrets
from wirelab._util.secret_names import is_plain, names_a_secret
from wirelab._util.source import key_of
from wirelab.explore.cases import ANSWERED, Case, Problem
from wirelab.explore.explorer import Explorer
from wirelab.explore.results import Result
from wirelab.lab.upstream.paging import is_credential
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.registry import experiment, of_call
from wirelab.oracles.upstream.observed import SeenRequest, requests_of
from wirelab.oracles.upstream.starting import plain_calls
from wirelab.values.paths import leaves, path_of

_SHORTEST = 8  # characters; a shorter secret may turn up by chance
_LOG_SECONDS = 0.05  # the log is written before the reply, but another thread reads it
_MAY_HOLD_A_SECRET = re.compile(r"secret|passw|token|key|credential", re.I)  # spares most results a walk
_OTHER_HOST = "localhost"  # the relay again, which the server knows as 127.0.0.1


@of_call
def judge_secret_fields(result: Result) -> Problem | None:
    """A tool that is there to give a token says so."""
    if not (result.upstream and result.worked and _MAY_HOLD_A_SECRET.search(result.text)):
        return None
    if _MAY_HOLD_A_SECRET.search(f"{result.operation.name} {result.operation.entry.get('description')}"):
        return None
    for request in (request for request in requests_of(result) if not request.creates):
        for where, value in leaves(request.response.get("json")):
            if not (isinstance(value, str) and len(value) >= _SHORTEST and names_a_secret(name := key_of(where))):
                continue
            is_opaque = not is_plain(value) or request.entry["answered_by"] == "description"
            if is_opaque and not re.search(r"\*\*|redacted|wlq", value, re.I) and result.shows(value):
                secrets.remember(value, is_given=False)
                message = f"{result.operation.label} passes on the {name} from the API's answer"
                keys = {"match": {"$.text": {"not": {"pattern": re.escape(name)}}}} if name in result.text else None
                return Problem(rules.SECRET_EXPOSED, result, message, keys, name, root=name)
    return None


@experiment(rank=-2)
def exposed_keys(explorer: Explorer) -> Iterator[Case]:
    calls = [call for call in plain_calls(explorer) if _keys_in(call.requests[0])]
    for call in calls[:1]:  # by now the log has heard of every call, and it is told of two failures too
        call.look(explorer, call.routes(call.requests[0], {"drop": True, "times": 1}))
        yield call.case(call.routes(call.requests[0], {"status": 401, "times": 1}), partial(_judge_log, explorer))
    reads = [(call, request) for call in calls for request in call.requests if request.method == "GET"]
    # A download, which is often kept on another host, may have code of its own.
    for call, request in [*reads[:1], *(pair for pair in reads[1:] if "json" not in pair[1].response)]:
        if not request.entry["headers"].get("host", "").startswith(_OTHER_HOST):
            moved = {"location": f"http://{_OTHER_HOST}:{{port}}{request.path}"}
            yield call.case(call.routes(request, {"status": 302, "headers": moved, "times": 1}), _judge_redirect)


def _keys_in(request: SeenRequest) -> dict[tuple[str, str], str]:
    """By their place and name, without a scheme such as Bearer."""
    fields = {
        (place, name): str(value) for place in ("headers", "query") for name, value in request.entry[place].items()
    }
    keys = {where: value.rpartition(" ")[2] for where, value in fields.items() if is_credential(where[1])}
    return {where: key for where, key in keys.items() if len(key) >= _SHORTEST}


def _judge_log(explorer: Explorer, result: Result) -> Iterator[Problem]:
    sleep(_LOG_SECONDS)
    log = explorer.player.session.log() or explorer.target.lab.log(explorer.target.endpoint)
    for request in requests_of(result)[:1]:
        for name in [name for (_, name), key in _keys_in(request).items() if key in log.replace(rules.ECHO + key, "")][
            :1
        ]:
            message = f"the server's log holds the {name} that it sends to '{request.api}'"
            yield Problem(rules.SECRET_EXPOSED, result, message, None, "log", root="log", needs_repeating=False)


def _judge_redirect(result: Result) -> Iterator[Problem]:
    for request in (it for it in requests_of(result) if it.entry["headers"].get("host", "").startswith(_OTHER_HOST)):
        for where in list(_keys_in(request))[:1]:
            message = f"{result.operation.label} follows a redirect to another host, and sends that its {where[1]}"
            elsewhere = f"{path_of(('upstream', request.api))}[?search(@.headers.host, '{_OTHER_HOST}')]"
            keys = ANSWERED | {"absent": [elsewhere + path_of(where)[1:]]}
            yield Problem(rules.SECRET_EXPOSED, result, message, keys, "redirect", root="redirect")
