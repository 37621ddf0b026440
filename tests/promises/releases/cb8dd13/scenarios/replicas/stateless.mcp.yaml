scenario: Stateless calls go on while either replica is down, and after a rolling restart
server: sentiment-pair
needs: [streamable-http, stateless, lifecycle]

steps:
  - service: kill
    with: {replica: 1}

  # Two calls, so that one of them would have gone to each replica.
  - &two-calls
    call: sentiment_analysis
    with: {text: i love mcp}
    parallel: 2
    expect:
      $.json.assessment: positive

  - service: start
    with: {replica: 1}
  - service: kill
    with: {replica: 2}
  - *two-calls

  - service: start
    with: {replica: 2}
  - service: restart  # each in turn
  - *two-calls
