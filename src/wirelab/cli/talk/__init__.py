"""The client for people and scripts: what `list`, `call`, `read`, `prompt` and the REPL share.

A call must start fast, so nothing that it imports may load the SDK, pydantic or the runner.
"""
