# A scenario is a list of steps. It runs once for each transport and protocol era of its server, and the answers
# are then compared with each other. Add --trace to see every message.
scenario: The calculator adds, and refuses what it cannot do
server: toolbox
tags: [smoke]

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
