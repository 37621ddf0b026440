"""Sits between a real client and a server.

The client's side is `stdio_server`, or `listener` on a loopback port. Behind the port, `relay` passes HTTP on as it is,
and `gateway` serves a stdio server. Every frame of the server's side passes a `tap` to the `monitor`.
"""
