"""A correct MCP server with one switch per fault, written without the SDK so that it can break any rule."""
