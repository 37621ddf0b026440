scenario: A stdio server exits cleanly on EOF, even with a call still running
server: showcase
needs: [stdio]

steps:
  - call: count_slowly
    with: {count: 100, interval: 1}
    timeout: 0.5
    outcome: timeout

  # A new connection closes the old process's stdin, and reports how that process ended.
  - connect: fresh
    expect:
      $.closed.exit_status: 0
