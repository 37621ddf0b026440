scenario: A session keeps to its replica, and a new one can be had when that replica dies
server: sentiment-pair
needs: [http, handshake, lifecycle]

steps:
  # With the second down, the session must open on the first.
  - service: kill
    with: {replica: 2}

  - &calls
    call: sentiment_analysis
    with: {text: i love mcp}
    parallel: 4
    expect:
      $.json.assessment: positive

  - service: start
    with: {replica: 2}
  - *calls

  - service: kill
    with: {replica: 1}
  - connect: fresh
  - *calls
