"""Language models with an MCP server's tools. Blocking, like the wire client; `bridges` is the async face."""
