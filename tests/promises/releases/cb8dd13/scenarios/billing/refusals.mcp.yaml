scenario: When the payment API fails, the caller is told, and the invoice stays open
server: billing

setup:
  - use: invoice.steps.yaml

steps:
  - use: refused.steps.yaml
    each: refusals.yaml

  - call: get_invoice
    with: {id: "${invoice}"}
    expect:
      $.json.status: open

teardown:
  - call: delete_invoice
    with: {id: "${invoice}"}
