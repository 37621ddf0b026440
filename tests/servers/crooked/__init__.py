"""A Streamable HTTP server on a thread, for the probes of tasks, views, answers, second clients and declarations.

It speaks both eras and is sound, but for the switches that it is given. tests/support/crooked_rules.py lists them.
"""
