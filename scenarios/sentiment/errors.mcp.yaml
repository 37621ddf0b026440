scenario: A mistake gets an error that names it, and the connection goes on
server: sentiment
steps:
  - name: no text
    call: sentiment_analysis
    outcome: tool-error
    match:
      $.text: {pattern: 'text\s+Field required'}

  - name: text that is not a string
    call: sentiment_analysis
    each:
      - {value: 42}
      - {value: null}
      - {value: [i love mcp]}
    with:
      text: ${value}
    outcome: tool-error
    match:
      $.text: {pattern: valid string}

  # The protocol asks for a JSON-RPC error here and the SDK sends a tool error. `error` takes either.
  - name: a misspelt tool
    call: sentiment_analyses
    outcome: error

  - call: sentiment_analysis
    with:
      text: i love mcp
    expect:
      $.json.assessment: positive
