scenario: A client that stops reading, or stops writing, does not wedge the server
server: showcase
needs: [http]

steps:
  - call: count_slowly
    with:
      count: 200
      interval: 0
      job: ${run.id}
    progress: true
    fault: {kind: stall, after_messages: 0}
    timeout: 0.5
    outcome: timeout

  - call: echo
    with: {text: still here}
    expect:
      $.text: still here

  - call: echo
    with: {text: never finished}
    fault: {kind: half-request}
    timeout: 0.5
    outcome: timeout

  - connect: fresh

  - call: echo
    with: {text: still here}
    expect:
      $.text: still here
