scenario: Lists come in pages, arguments complete, and every type of content arrives intact
server: showcase
tags: [smoke]

steps:
  # `request` sends any method, once. So this is only the first page...
  - request: prompts/list
    match:
      $.result.prompts: {minItems: 2, maxItems: 2}
    capture:
      cursor: $.result.nextCursor

  - request: prompts/list
    with:
      cursor: ${cursor}
    expect:
      $.result.prompts[0].name: test_prompt_with_embedded_resource

  - name: A cursor is good for one list only
    request: resources/list
    with:
      cursor: ${cursor}
    outcome: rpc-error
    expect:
      $.error.code: -32602

  # ...while `list` follows every page and joins them.
  - list: prompts
    match:
      $.result.prompts: {minItems: 5, maxItems: 5, uniqueItems: true}

  - list: tools
    match:
      $.result.tools[*].name: {uniqueItems: true, contains: {const: test_trigger_tool_change}}

  - list: templates
    expect:
      $.result.resourceTemplates[*].uriTemplate: ["test://notes/{name}", "test://template/{id}/data"]

  - read: test://template/42/data
    expect:
      $.result.contents[0].text: '{"id": "42"}'

  - name: Completion takes the other arguments into account
    request: completion/complete
    with:
      ref: {type: ref/prompt, name: test_prompt_with_arguments}
      argument: {name: arg2, value: l}
      context:
        arguments: {arg1: Portugal}
    expect:
      $.result.completion.values: [Lisbon]

  - name: Completion gives at most 100 values
    request: completion/complete
    with:
      ref: {type: ref/resource, uri: "test://template/{id}/data"}
      argument: {name: id, value: ""}
    expect:
      $.result.completion.total: 250
      $.result.completion.hasMore: true
    match:
      $.result.completion.values: {maxItems: 100}

  - call: echo
    each:
      - text: ""
      - text: "two\nlines\r\n\ndata: not an event"
      - text: "olá 世界 🐝 \u2028 <b>&amp;</b>"
    with:
      text: ${text}
    expect:
      $.text: ${text}

  - call: measure_text
    with: {text: olá mundo}
    expect:
      $.json: {characters: 9, words: 2}

  - call: test_multiple_content_types
    expect:
      $.result.content[*].type: [text, image, resource]
    match:
      $.result.content[1].data: {pattern: ^iVBORw0KGgo}    # a PNG's signature, in base64

  - read: test://static-binary
    match:
      $.result.contents[0].blob: {pattern: ^iVBORw0KGgo}
    absent:
      - $.result.contents[0].text

  - prompt: test_prompt_with_image
    expect:
      $.result.messages[*].content.type: [image, text]

  # `known` says where a step is known to fail, and why. Should it ever pass there, the run fails, so the note cannot
  # outlive its cause. Run with --protocol all to meet these revisions.
  - call: test_audio_content
    expect:
      $.result.content[0].mimeType: audio/wav
    known:
      reason: Audio came with 2025-03-26
      revisions: [2024-11-05]

  - call: link_to_resource
    expect:
      $.result.content[0].uri: test://static-text
    known:
      reason: Resource links came with 2025-06-18
      revisions: [2024-11-05, 2025-03-26]
