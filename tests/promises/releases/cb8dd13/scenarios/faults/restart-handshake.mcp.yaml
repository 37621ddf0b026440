scenario: After a restart a handshake session gets 404, and reconnects
server: showcase
needs: [streamable-http, handshake, lifecycle]

steps:
  - call: echo
    with: {text: before}

  - service: restart

  - call: echo
    with: {text: on the old session}
    outcome: http-error
    expect:
      $.http.status: 404

  - connect: fresh

  - call: echo
    with: {text: after}
    expect:
      $.text: after
