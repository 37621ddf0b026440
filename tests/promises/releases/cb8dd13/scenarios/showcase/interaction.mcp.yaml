scenario: The server reports progress, logs, asks questions and tells of changes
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

  # In the handshake era the server sends a request of its own in the middle of the call. In the stateless era it
  # replies `input_required`, and the client calls again. `answer` covers both: run with --trace and compare.
  - call: test_sampling
    with: {prompt: Name a color.}
    answer:
      sampling: Teal
    expect:
      $.requests[0].params.messages[0].content.text: Name a color.    # what the server asked
      $.text: "The model said: Teal"

  - call: list_roots
    answer:
      roots:
        - {uri: "file:///projects/hive", name: hive}
    expect:
      $.text: "The roots are: file:///projects/hive"

  - call: greet
    answer:
      elicitation:
        action: accept
        content: {name: Ada}
    expect:
      $.text: Hello, Ada!
    known: &too-old
      reason: Elicitation came with 2025-06-18
      revisions: [2024-11-05, 2025-03-26]

  - call: greet
    answer:
      elicitation: {action: decline}
    outcome: tool-error
    match:
      $.text: {pattern: the user chose decline}
    known: *too-old

  - name: A second question that depends on the first answer
    call: test_input_required_result_multi_round
    answer:
      elicitation:
        action: accept
        content: {name: Ada, color: teal}
    expect:
      $.requests[*].params.message: ["Who are you?", "Which color do you like, Ada?"]
      $.text: Ada likes teal.
    known: *too-old

  # `subscribe` is `resources/subscribe` in the handshake era and `subscriptions/listen` in the stateless one.
  # ${run.id} is unique to this execution, so cases that run side by side do not touch each other's note.
  - subscribe: test://notes/${run.id}

  - call: write_note
    with:
      name: ${run.id}
      text: Buy honey

  # `await` also finds a notification that came before the step began. Its params are the step's `result`.
  - await: notifications/resources/updated
    expect:
      $.result.uri: test://notes/${run.id}

  - read: test://notes/${run.id}
    expect:
      $.result.contents[0].text: Buy honey

  - subscribe: tools

  - call: announce_list_change
    with: {kind: tools}

  - await: notifications/tools/list_changed
    timeout: 10
