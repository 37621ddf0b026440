# Makes an open invoice, and captures ${invoice}. The run's id keeps one case's customer from another's.
vars:
  order: {customer: Ada, amount: 12, currency: usd}
steps:
  - call: create_invoice
    with:
      customer: ${order.customer} ${run.id}
      amount: ${order.amount}
      currency: ${order.currency}
    capture:
      invoice: $.json.id
