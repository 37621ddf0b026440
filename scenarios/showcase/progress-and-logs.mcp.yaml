scenario: Progress and log messages come only when they are asked for
server: showcase

steps:
  - call: count_slowly
    with: {count: 3, interval: 0.01}
    expect:
      $.notifications: []

  # `progress: true` sends a progress token. `notifications` holds what arrived during the step, in order.
  - call: count_slowly
    with: {count: 3, interval: 0.01}
    progress: true
    expect:
      $.notifications[*].params.progress: [1, 2, 3]
      $.json: {state: finished, counted: 3}

  - call: test_logging_tool
    expect:
      $.notifications: []

  # A handshake client sets the level with a request, and a stateless one in `_meta`. This key does either.
  - call: test_logging_tool
    log_level: critical
    expect:
      $.notifications[*].params.level: [critical, alert, emergency]
