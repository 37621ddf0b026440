"""Stock and orders in SQLite. Its refusals quote codes and caught errors. Its arguments name the bugs to switch on."""

import sqlite3
import sys
from typing import Annotated, Any, Literal

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

BUGS = sys.argv[1:]
READS = ToolAnnotations(read_only_hint=True)
MOST_STOCK = 1_000_000
Sku = Annotated[str, Field(pattern=r"^[A-Z]{3}-[0-9]{3}$", description="The product's code.")]

server = MCPServer("shop", version="1.0.0")
db = sqlite3.connect(":memory:", isolation_level=None)
db.row_factory = sqlite3.Row
db.executescript("""
    CREATE TABLE products (sku PRIMARY KEY, name, cents, stock, grams);
    INSERT INTO products VALUES ('MUG-001', 'Mug', 900, 500, 350), ('PEN-001', 'Pen', 150, 900, 12);
""")
stock_lock = anyio.Lock()


class Product(BaseModel):
    sku: Sku
    name: Annotated[str, Field(min_length=1, max_length=60)]
    cents: Annotated[int, Field(ge=0, le=10_000_000)]
    stock: Annotated[int, Field(ge=0, le=MOST_STOCK)] = 0
    grams: Annotated[int, Field(ge=1, le=100_000)] | None = None


class Line(BaseModel):
    sku: Sku
    quantity: Annotated[int, Field(ge=1, le=100)]


Lines = Annotated[list[Line], Field(max_length=10)]
orders: list[list[tuple[Line, str]]] = []


def lookup(sku: str) -> Any:
    return db.execute("SELECT * FROM products WHERE sku = ?", (sku,)).fetchone()


def product_of(sku: str) -> Product:
    if not (row := lookup(sku)):
        raise ToolError(f"[404] product {sku} does not exist")
    return Product(**row)


def take(lines: list[Line]) -> None:
    for line in lines:
        if product_of(line.sku).stock < sum(other.quantity for other in lines if other.sku == line.sku):
            raise ToolError(f"[409] Failed to reserve {line.sku}: insufficient stock")
    for line in lines:
        db.execute("UPDATE products SET stock = stock - ? WHERE sku = ?", (line.quantity, line.sku))


@server.tool()
async def add_product(product: Product) -> Product:
    """Add a product to the catalogue."""
    if lookup(product.sku):
        raise ToolError(f"[409] duplicate sku {product.sku}")
    db.execute("INSERT INTO products VALUES (:sku, :name, :cents, :stock, :grams)", product.model_dump())
    return product_of(product.sku)


@server.tool(annotations=READS)
async def show_product(sku: Sku) -> Product:
    """Show a product, with its stock."""
    return product_of(sku)


@server.tool(annotations=ToolAnnotations(destructive_hint=True, idempotent_hint=True))
async def remove_product(sku: Sku) -> dict[str, bool]:
    """Take a product out of the catalogue. Says whether it was there."""
    async with stock_lock:
        return {"removed": db.execute("DELETE FROM products WHERE sku = ?", (sku,)).rowcount > 0}


@server.tool(annotations=READS)
async def browse_products(
    name_contains: Annotated[str, Field(max_length=60)] = "", order_by: Literal["sku", "cents", "grams"] = "sku"
) -> list[Product]:
    """List the products."""
    if "quote-in-filter" in BUGS:
        rows = db.execute(f"SELECT * FROM products WHERE instr(name, '{name_contains}')").fetchall()
    else:
        rows = db.execute("SELECT * FROM products WHERE instr(name, ?)", (name_contains,)).fetchall()
    rows.sort(key=lambda row: row[order_by] if "sort-by-missing" in BUGS else row[order_by] or 0)
    return [Product(**row) for row in rows]


@server.tool()
async def adjust_stock(sku: Sku, change: Annotated[int, Field(ge=-1000, le=1000)]) -> Product:
    """Add to a product's stock, or take from it."""
    lock = anyio.Lock() if "lost-adjustment" in BUGS else stock_lock
    await lock.acquire()
    keep_lock = False
    try:
        stock = product_of(sku).stock + change
        if not 0 <= stock <= MOST_STOCK:
            keep_lock = "lock-kept-after-refusal" in BUGS
            raise ToolError(f"[422] Error: stock cannot become {stock}")
        await anyio.sleep(0.005)  # the warehouse is told
        db.execute("UPDATE products SET stock = ? WHERE sku = ?", (stock, sku))
        return product_of(sku)
    finally:
        if not keep_lock:
            lock.release()


@server.tool(annotations=READS)
async def quote_order(lines: Lines, shipping: Literal["standard", "express", "pickup"] = "standard") -> dict[str, int]:
    """Say what an order would cost, without placing it."""
    fees = {"standard": 400, "express": 1200} | ({} if "choice-not-handled" in BUGS else {"pickup": 0})
    cents = sum(product_of(line.sku).cents * line.quantity for line in lines) + fees[shipping]
    if "quote-takes-stock" in BUGS:
        take(lines)
    return {"cents": cents}


@server.tool()
async def place_order(lines: Lines) -> dict[str, int | str]:
    """Place an order, which takes its products out of stock."""
    if not lines and "empty-order" not in BUGS:
        raise ToolError("[422] ValueError: an order needs at least one line")
    summary = f"{lines[0].sku} and {len(lines) - 1} more"
    async with stock_lock:
        take(lines)
        orders.append([(line, product_of(line.sku).name) for line in lines])
        return {"order_number": len(orders), "summary": summary}


@server.tool(annotations=READS)
async def show_order(order_number: int) -> dict[str, Any]:
    """Show the lines of an order."""
    if not 1 <= order_number <= len(orders):
        raise ToolError("[404] no such order")
    lines = [
        line.model_dump() | {"name": lookup(line.sku)["name"] if "order-of-removed" in BUGS else name}
        for line, name in orders[order_number - 1]
    ]
    return {"order_number": order_number, "lines": lines}


if __name__ == "__main__":
    server.run()
