# A scenario is a list of steps. It runs once for each transport and protocol era of its server, and the answers
# are then compared with each other. Add --trace to see every message.
scenario: The calculator is exact, and refuses what it cannot do
server: toolbox
tags: [smoke]
vars:
  price: 19.99

steps:
  # `expect` takes a JSONPath and the exact value that must be there.
  - call: calculator
    with: {x: 10, y: 5, operation: add}
    expect:
      $.text: "15"          # the result's text blocks
      $.json.result: 15     # its structured content

  # A step must succeed unless `outcome` says otherwise. `match` takes a JSON Schema in place of a value.
  - name: Division by zero is the tool's error, not the protocol's
    call: calculator
    with: {x: 1, y: 0, operation: divide}
    outcome: tool-error
    match:
      $.text: {pattern: cannot divide by zero}
    absent:
      - $.result.structuredContent

  - name: Text is never evaluated
    call: calculator
    with: {x: 2 ** 8, y: 1, operation: add}
    outcome: tool-error

  # Servers differ on which kind of error an unknown tool is. `error` takes either.
  - call: no_such_tool
    outcome: error

  # `each` repeats a step for every row. A value that is only ${name} keeps its type: these stay numbers.
  - call: calculator
    each:
      - {x: 0.1, operation: add, y: 0.2, result: 0.3}
      - {x: 3, operation: subtract, y: 10, result: -7}
      - {x: 1.1, operation: multiply, y: 3, result: 3.3}
      - {x: 10, operation: divide, y: 4, result: 2.5}
    with:
      x: ${x}
      y: ${y}
      operation: ${operation}
    expect:
      $.json.result: ${result}

  # `capture` carries a value from an answer into later steps.
  - call: calculator
    with:
      x: ${price}
      y: 3
      operation: multiply
    capture:
      total: $.json.result

  - call: calculator
    with:
      x: ${total}
      y: 3
      operation: divide
    expect:
      $.json.result: ${price}

  # `parallel` puts copies in flight at once. Each has its own ${index}, so answers that get mixed up would show.
  - call: calculator
    parallel: 10
    with:
      x: ${index}
      y: 1
      operation: multiply
    expect:
      $.json.result: ${index}
