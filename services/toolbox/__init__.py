"""A server to copy: a folder each of tools, resources and prompts."""
