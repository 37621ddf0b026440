# Not named *.mcp.yaml, or pytest would collect it: test_everything.py gives it its target.
scenario: The reference server of the TypeScript SDK
steps:
  - list: tools
    match:
      $.result.tools[*].name: {contains: {const: get-sum}}

  - call: echo
    each: [{text: plain}, {text: "olá 😀 \"quoted\"\nand a second line"}]
    with:
      message: ${text}
    expect:
      $.text: "Echo: ${text}"

  - call: get-sum
    parallel: 10
    with:
      a: ${index}
      b: 0
    expect:
      $.text: The sum of ${index} and 0 is ${index}.

  - call: get-sum
    with: {a: one, b: 2}
    outcome: tool-error

  - call: get-structured-content
    with: {location: Chicago}
    expect:
      $.json.humidity: 82

  - call: get-tiny-image
    expect:
      $.result.content[?@.type == 'image'].mimeType: [image/png]

  - call: trigger-long-running-operation
    with: {duration: 0.3, steps: 3}
    progress: true
    expect:
      $.notifications[?@.method == 'notifications/progress'].params.progress: [1, 2, 3]

  - call: trigger-sampling-request
    with: {prompt: Name a color.}
    answer: {sampling: Teal}
    match:
      $.text: {pattern: Teal}

  - call: trigger-elicitation-request
    answer:
      elicitation: {action: accept, content: {name: Ada}}
    match:
      $.text: {pattern: "Name: Ada"}

  - list: resources
    capture:
      uri: $.result.resources[0].uri

  - read: ${uri}
    expect:
      $.result.contents[0].mimeType: text/markdown

  - subscribe: ${uri}

  - call: toggle-subscriber-updates

  - await: notifications/resources/updated
    expect:
      $.result.uri: ${uri}

  # Off again, or its timer keeps the server alive after its input has closed.
  - call: toggle-subscriber-updates

  - prompt: args-prompt
    with: {city: Lisbon}
    expect:
      $.result.messages[0].content.text: What's weather in Lisbon?

  - request: completion/complete
    with:
      ref: {type: ref/prompt, name: completable-prompt}
      argument: {name: department, value: E}
    expect:
      $.result.completion.values: [Engineering]

  - request: no/such-method
    outcome: rpc-error
    expect:
      $.error.code: -32601
