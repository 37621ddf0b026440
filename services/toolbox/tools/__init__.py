"""A module here is a tool: NAME.py defines the function NAME, whose signature and docstring describe it.

Set `READ_ONLY = True` if it changes nothing, and `OPEN_WORLD = False` if it reaches nothing outside the server.
Raise ToolError for a failure that the caller should read. Modules whose names start with `_` are helpers.
"""
