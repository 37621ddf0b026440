scenario: An invoice reaches the database
server: billing

setup:
  - use: invoice.steps.yaml

steps:
  # The server sees its own writes even before they are committed, so only another connection can tell.
  - name: The row is committed
    hook: billing-sql
    with:
      query: SELECT tenant, cents, status FROM invoices WHERE id = ?
      values: ["${invoice}"]
    expect:
      $.json: [{tenant: acme, cents: 1200, status: open}]

teardown:
  - call: delete_invoice
    with: {id: "${invoice}"}
