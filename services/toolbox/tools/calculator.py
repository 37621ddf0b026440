import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Literal

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field, StrictFloat, StrictInt, WithJsonSchema

READ_ONLY = True
OPEN_WORLD = False

# An int stays an int, so that large ones keep every digit.
Number = Annotated[StrictInt | StrictFloat, WithJsonSchema({"type": "number"})]

_OPERATIONS: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}


async def calculator(
    x: Annotated[Number, Field(description="The first number.")],
    y: Annotated[Number, Field(description="The second number.")],
    operation: Annotated[Literal["add", "subtract", "multiply", "divide"], Field(description="What to do: x OP y.")],
) -> Number:
    """Add, subtract, multiply or divide two numbers."""
    if not (abs(x) <= sys.float_info.max and abs(y) <= sys.float_info.max):
        raise ToolError("x and y must be finite numbers below 1.8e308")
    if operation == "divide" and y == 0:
        raise ToolError("cannot divide by zero")
    # Through their decimal text, so that 0.1 + 0.2 is 0.3.
    result = _OPERATIONS[operation](Fraction(str(x)), Fraction(str(y)))
    if abs(result) > sys.float_info.max:
        raise ToolError("the result is too large")
    return int(result) if result.denominator == 1 and abs(result) < 2**63 else float(result)
