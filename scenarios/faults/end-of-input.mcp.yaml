scenario: A stdio server exits cleanly on EOF
server: showcase
needs: [stdio]

steps:
  - call: echo
    with: {text: hello}

  # A new connection closes the old process's stdin, and reports how that process ended.
  - connect: fresh
    expect:
      $.closed.exit_status: 0

  - name: Also with a call still running
    call: count_slowly
    with: {count: 100, interval: 1}
    timeout: 0.5
    outcome: timeout

  - connect: fresh
    expect:
      $.closed.exit_status: 0
