"""Wirelab: a test lab for MCP servers."""
