"""Gives an MCP server's tools to a language model. The code blocks, except for the async classes in `bridges`."""
