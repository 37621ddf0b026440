scenario: A paused server times out, and then recovers
server: showcase
needs: [http, lifecycle]

steps:
  - call: echo
    with: {text: before}

  - service: pause

  - call: echo
    with: {text: anyone there?}
    timeout: 0.5
    outcome: timeout

  - service: unpause

  - name: The same connection works, and a late reply is not taken for this one
    call: echo
    with: {text: after}
    expect:
      $.text: after
