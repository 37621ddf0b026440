# In the handshake era the server sends a request of its own in the middle of the call. In the stateless era it
# replies `input_required`, and the client calls again. `answer` covers both: run with --trace and compare.
scenario: The server asks the user, the model and for the roots
server: showcase

steps:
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
