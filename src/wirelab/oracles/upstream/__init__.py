"""The oracles that watch what a server sends to the APIs that it wraps, and what it makes of their answers.

Each experiment starts from a call that works, with the requests that it was seen to make (`observed`). It then changes
one thing: a request fails (`faults`), an answer is another legal one (`answers`, `pages`), an argument is another
(`arguments`), the user says no (`requests`), or the caller is another (`tenants`). The change is an ordinary `stub`
step or key, so each finding is a scenario.
"""

from wirelab.oracles.upstream import answers, arguments, faults, pages, requests, tenants

__all__ = ["answers", "arguments", "faults", "pages", "requests", "tenants"]
