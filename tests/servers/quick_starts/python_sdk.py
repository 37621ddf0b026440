"""A first server on a Python SDK, with every default left alone: python_sdk.py MODULE:CLASS [PORT]"""

import sys
from importlib import import_module

module, _, name = sys.argv[1].partition(":")
address = {"port": int(sys.argv[2])} if sys.argv[2:] else {}
is_first_version = module == "mcp.server.fastmcp"  # which takes its port here, not in `run`
server = getattr(import_module(module), name)("shipping", **(address if is_first_version else {}))


@server.tool()
def quote(kilograms: float) -> float:
    """The price of sending a parcel."""
    return 4 + 1.5 * kilograms


@server.resource("parcel://{code}")
def parcel(code: str) -> str:
    """Where a parcel is."""
    return f"{code} is on its way"


@server.prompt()
def apology(customer: str) -> str:
    """Asks for a letter about a late parcel."""
    return f"Tell {customer} that we are sorry."


server.run("streamable-http" if address else "stdio", **({} if is_first_version else address))
