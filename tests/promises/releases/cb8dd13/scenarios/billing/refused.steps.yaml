steps:
  - stub: pay
    with: ${answer}
  - name: The caller is told of the failure
    call: pay_invoice
    with: {id: "${invoice}"}
    outcome: tool-error
    match:
      $.text: {pattern: "${told}"}
