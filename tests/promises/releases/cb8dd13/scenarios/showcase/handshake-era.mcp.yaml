scenario: A handshake client can ping and notify, and its settings end with its connection
server: showcase
needs: [handshake]

steps:
  - request: ping
    expect:
      $.result: {}

  # `notify` sends a message that gets no reply.
  - notify: notifications/roots/list_changed

  # `raw` sends text as it is, here a request whose params are not what the method takes.
  - raw: '{"jsonrpc": "2.0", "id": "odd", "method": "tools/call", "params": {"name": 7}}'
    outcome: rpc-error
    expect:
      $.error.code: -32602

  - read: test://notes/never-written
    outcome: rpc-error
    expect:
      $.error.code: -32002

  - request: logging/setLevel
    with: {level: emergency}

  - call: test_logging_tool
    expect:
      $.notifications[*].params.level: [emergency]

  - connect: fresh

  - call: test_logging_tool
    expect:
      $.notifications: []
