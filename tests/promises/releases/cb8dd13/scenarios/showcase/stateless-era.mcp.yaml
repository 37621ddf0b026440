scenario: A stateless client discovers the server, and is told what it lacks
server: showcase
needs: [stateless]

steps:
  - request: server/discover
    match:
      $.result.supportedVersions: {contains: {const: 2026-07-28}}
      $.result.capabilities: {required: [tools, resources, prompts, logging, completions]}

  - name: Lists say how long they may be cached
    request: tools/list
    expect:
      $.result.ttlMs: 60000
      $.result.cacheScope: public

  - name: This era has no ping
    request: ping
    outcome: rpc-error
    expect:
      $.error.code: -32601

  - read: test://notes/never-written
    outcome: rpc-error
    expect:
      $.error.code: -32602

  # No step here has an `answer`, so the client declares no sampling.
  - call: test_sampling
    with: {prompt: Name a color.}
    outcome: rpc-error
    expect:
      $.error.code: -32021
      $.error.data.requiredCapabilities: {sampling: {}}

  - name: State that the server did not seal is refused
    request: tools/call
    with: {name: greet, requestState: made-up}
    outcome: rpc-error
    expect:
      $.error.code: -32602
