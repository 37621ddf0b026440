"""What stands between a server and the APIs that it calls.

`relays` gives each watched API a `relay`, and the server that relay's address. A relay notes every request, and has it
answered by the first of these that can: one of the scenario's `routes`, a `recording`, the real API, or a `fake_api`
that is made from the API's `openapi` description. `intercept` leads a server there whose API's address is fixed.
"""
