"""`MCPClient`, an async client for programs. It retries and reconnects, so it never judges a server."""
