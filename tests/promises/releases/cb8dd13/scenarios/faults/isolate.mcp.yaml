scenario: A server that is cut off from the network times out, and then recovers
server: showcase
needs: [streamable-http, lifecycle]   # on SSE the engine closes the stream, which is `disconnected`

steps:
  - call: write_note
    with:
      name: ${run.id}
      text: kept in memory

  - service: isolate

  - call: echo
    with: {text: anyone there?}
    timeout: 0.5
    outcome: timeout

  - service: rejoin

  - connect: fresh

  - name: It is still the same process
    read: test://notes/${run.id}
    expect:
      $.result.contents[0].text: kept in memory
