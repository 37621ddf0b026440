"""Registers the billing tools with MCP."""

import threading
import uuid
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from services.billing import bugs
from services.billing.database import Database
from services.billing.payments import PaymentError, Payments
from services.billing.tenants import tenant_of

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=False)
CHARGES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=True)
REMOVES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False)

_NO_NUL = r"^[^\x00]*$"  # PostgreSQL's text cannot hold one
InvoiceId = Annotated[str, Field(description="The invoice's id.", max_length=100, pattern=_NO_NUL)]
Customer = Annotated[str, Field(description="The customer's name.", min_length=1, max_length=200, pattern=_NO_NUL)]
Amount = Annotated[float, Field(description="In dollars or euros, such as 12.5.", ge=0.01, le=1_000_000, strict=True)]
Currency = Literal["usd", "eur"]
Caller = Context[Any, Any]


class Invoice(BaseModel):
    id: str
    customer: str
    cents: int
    currency: Currency
    status: Literal["open", "paid"]
    charge: str | None
    receipt: str | None


class Invoices(BaseModel):
    invoices: list[Invoice]


def create_server(db: Database, payments: Payments) -> MCPServer:
    server = MCPServer("billing", version="1.0.0", instructions="Writes invoices, and charges them.", log_level=None)

    commit = bugs.PLANTED != "no-commit"  # reads take it too, or they would commit what the bug left open

    def find(caller: Caller, id: str) -> Invoice:
        query = "SELECT * FROM invoices WHERE id = ? AND tenant = ?"
        if not (rows := db.execute(query, [id, tenant_of(caller.headers)], commit)):
            raise ToolError("There is no such invoice.")
        return Invoice(**rows[0])

    def send_receipt(id: str, charge: str) -> None:
        db.execute("UPDATE invoices SET receipt = ? WHERE id = ?", [payments.send_receipt(charge), id])

    @server.tool(title="Create an invoice", annotations=ADDS)
    def create_invoice(
        caller: Caller,
        customer: Customer,
        amount: Amount,
        currency: Annotated[Currency, Field(description="The amount's currency.")] = "usd",
    ) -> Invoice:
        """Write an open invoice for a customer, and return it with its id. Nothing is charged yet."""
        id = f"in_{uuid.uuid4().hex}"
        db.execute(
            "INSERT INTO invoices (id, tenant, customer, cents, currency) VALUES (?, ?, ?, ?, ?)",
            [id, tenant_of(caller.headers), customer, round(amount * 100), currency],
            commit,
        )
        return find(caller, id)

    @server.tool(title="Pay an invoice", annotations=CHARGES)
    def pay_invoice(caller: Caller, id: InvoiceId) -> Invoice:
        """Charge the customer's card for an invoice, unless it is paid already. The receipt follows a moment later."""
        if (invoice := find(caller, id)).status == "paid":
            return invoice
        try:
            charge = payments.charge(id, invoice.cents, invoice.currency)
        except PaymentError as error:
            raise ToolError(str(error)) from error
        db.execute("UPDATE invoices SET status = 'paid', charge = ? WHERE id = ?", [charge, id])
        paid = find(caller, id)
        threading.Thread(target=send_receipt, args=(id, charge), daemon=True).start()
        return paid

    @server.tool(title="Get an invoice", annotations=READS)
    def get_invoice(caller: Caller, id: InvoiceId) -> Invoice:
        """Get one invoice by its id."""
        return find(caller, id)

    @server.tool(title="List invoices", annotations=READS)
    def list_invoices(caller: Caller, customer: Customer) -> Invoices:
        """List a customer's invoices: the 50 largest."""
        where, values = "customer = ? AND tenant = ?", [customer, tenant_of(caller.headers)]
        if bugs.PLANTED == "no-tenant-filter":
            where, values = "customer = ?", [customer]
        rows = db.execute(f"SELECT * FROM invoices WHERE {where} ORDER BY cents DESC, id LIMIT 50", values, commit)
        return Invoices(invoices=[Invoice(**row) for row in rows])

    @server.tool(title="Delete an invoice", annotations=REMOVES)
    def delete_invoice(caller: Caller, id: InvoiceId) -> Invoice:
        """Delete an invoice for good, and return it as it was. A payment is not refunded."""
        invoice = find(caller, id)
        db.execute("DELETE FROM invoices WHERE id = ?", [id])
        return invoice

    return server
