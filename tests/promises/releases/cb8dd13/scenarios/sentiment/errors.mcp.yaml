scenario: A mistake, or text past 20,000 characters, gets an error that names it
server: sentiment
vars:
  # 500 characters of what TextBlob is slowest on.
  noise: "!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\
    !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\
    !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\
    !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\
    !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!"
steps:
  - name: nothing
    call: sentiment_analysis
    with:
      text: ""
    expect:
      $.json: {polarity: 0, subjectivity: 0, assessment: neutral}

  - name: at the limit
    call: sentiment_analysis
    with:
      text: "\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}"
    expect:
      $.json.assessment: neutral

  - name: one character past it
    call: sentiment_analysis
    with:
      text: "!\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}"
    outcome: tool-error
    match:
      $.text: {pattern: at most 20000 characters}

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
