"""The oracles that watch what a server sends to the APIs that it wraps, and what it makes of their answers.

Each experiment starts from a call that works (`starting`), with the requests that it makes (`observed`). It then
changes one thing: a request fails (`faults`, `failures`), an answer is another legal one (`answers`, `pages`), an
argument is another (`arguments`, `damage`), the user says no (`requests`), or the caller is another (`tenants`).
`exposure` looks where secrets go. The change is an ordinary `stub` step or key, so each finding is a scenario.
"""

from wirelab.oracles.upstream import answers, arguments, exposure, faults, pages, requests, tenants

__all__ = ["answers", "arguments", "exposure", "faults", "pages", "requests", "tenants"]
