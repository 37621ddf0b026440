scenario: The calculator is exact, for one caller or many
server: toolbox
vars:
  price: 19.99

steps:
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
