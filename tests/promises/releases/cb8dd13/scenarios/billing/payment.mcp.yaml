scenario: A payment goes out in cents, once, and is followed by a receipt
server: billing
each: orders.csv

setup:
  - use: invoice.steps.yaml
    with:
      order: {customer: "${customer}", amount: "${amount}", currency: "${currency}"}
  - stub: pay
    with: {method: POST, path: /charges, status: 201, json: {id: ch_1}}
  - stub: pay
    with: {method: POST, path: /receipts, status: 201, json: {id: rc_1}, delay: 0.1}

steps:
  - name: The charge is in cents
    call: pay_invoice
    with: {id: "${invoice}"}
    expect:
      $.json.status: paid
      $.upstream.pay[0].json: {amount: "${cents}", currency: "${currency}"}
      $.upstream.pay[0].headers['idempotency-key']: ${invoice}

  - name: The receipt arrives
    call: get_invoice
    with: {id: "${invoice}"}
    until: 10
    expect:
      $.json.receipt: rc_1
    golden: golden/paid-${currency}.json

  - name: Paying again charges nothing
    call: pay_invoice
    with: {id: "${invoice}"}
    expect:
      $.upstream.pay: []

teardown:
  - call: delete_invoice
    with: {id: "${invoice}"}
