"""Writes scenarios from what a server was seen to do: for `init`, `proxy --record` and the REPL's `save`."""
