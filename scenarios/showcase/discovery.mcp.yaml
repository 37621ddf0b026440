scenario: Lists come in pages, templates expand, and arguments complete
server: showcase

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
