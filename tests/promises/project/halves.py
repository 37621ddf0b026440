"""A server with one bug, for a baseline of `fuzz` to accept."""

from mcp.server import MCPServer

server = MCPServer("halves")


@server.tool()
def share(people: int) -> float:
    """Divide a cake."""
    return 1 / people


server.run()
