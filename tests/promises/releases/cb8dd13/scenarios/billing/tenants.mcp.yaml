scenario: A tenant sees none of another's invoices
server: billing
vars:
  theirs: seeded_by_${env.CI_JOB_ID:-hand}_${run.id}  # should it ever be left behind, it says who made it

setup:
  - use: invoice.steps.yaml
  - name: Globex has a customer of the same name
    hook: billing-sql
    with:
      query: INSERT INTO invoices (id, tenant, customer, cents, currency) VALUES (?, 'globex', ?, 500, 'eur')
      values: ["${theirs}", "Ada ${run.id}"]

steps:
  - name: Each lists only its own
    call: list_invoices
    each:
      - {tenant: acme, own: "${invoice}"}
      - {tenant: globex, own: "${theirs}"}
    as: ${tenant}
    with: {customer: "Ada ${run.id}"}
    expect:
      $.json.invoices[*].id: ["${own}"]

  - name: Acme cannot ${tool} of Globex
    call: ${tool}
    each: [{tool: get_invoice}, {tool: pay_invoice}, {tool: delete_invoice}]
    with: {id: "${theirs}"}
    outcome: tool-error
    expect:
      $.upstream.pay: []

teardown:
  - call: delete_invoice
    with: {id: "${invoice}"}
  - call: delete_invoice
    as: globex
    with: {id: "${theirs}"}
