"""An async client for programs, on the official SDK. It retries and reconnects, so it never judges a server."""
