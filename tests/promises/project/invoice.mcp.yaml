scenario: An invoice is stored
server: billing
steps:
  - call: create_invoice
    with: {customer: "Größe: 日本語", amount: 12.5, currency: eur}
