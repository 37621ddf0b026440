from mcp.server import MCPServer

server = MCPServer("mine")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


server.run()
