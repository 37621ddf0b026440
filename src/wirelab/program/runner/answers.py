"""Turns a step's `answer` into replies to what the server asks."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from wirelab.protocol.session import Answerer
from wirelab.protocol.wire.envelopes import ASKS

_KIND_OF = {method: kind for kind, method in ASKS.items()}


def scripted(script: Mapping[str, Any]) -> Answerer:
    asked: Counter[str] = Counter()

    def answer(method: str, _params: Any) -> Any:
        kind = _KIND_OF.get(method, "")
        if kind not in script:
            return None
        if kind == "roots":
            return {"roots": [root if isinstance(root, dict) else {"uri": root} for root in script[kind]]}
        given = script[kind]
        asked[kind] += 1
        if isinstance(given, list):
            if asked[kind] > len(given):
                return None
            given = given[asked[kind] - 1]
        return _elicitation(given) if kind == "elicitation" else _sampling(given)

    return answer


def _elicitation(given: Mapping[str, Any]) -> Mapping[str, Any]:
    if "action" in given:
        return {key: value for key, value in given.items() if (key, value) != ("mode", "url")}
    return {"action": "accept", "content": given["content"] if set(given) == {"content"} else given}


def _sampling(given: Any) -> Mapping[str, Any]:
    if not isinstance(given, dict):
        given = {"text": given}
    if "content" not in given:
        given = {key: value for key, value in given.items() if key != "text"} | {
            "content": {"type": "text", "text": str(given.get("text", ""))}
        }
    return {"role": "assistant", "model": "wirelab-script", "stopReason": "endTurn", **given}
