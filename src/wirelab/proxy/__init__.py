"""Sits between a real client and a server.

The client's side is `stdio_server`, or a loopback port. Behind the port, `pass_through` passes HTTP on as it is, and
`gateway` serves a stdio server. Every frame of the server's side passes a `tap` to the `monitor`.
"""
