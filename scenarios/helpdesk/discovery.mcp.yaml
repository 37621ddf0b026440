scenario: The helpdesk lists its tools, and marks those that only read
server: helpdesk
steps:
  - list: tools
    expect:
      $.result.tools[*].name: [get_weather, create_ticket, get_ticket, find_tickets]
      $.result.tools[*].annotations.readOnlyHint: [true, false, true, true]
      $.result.tools[1].inputSchema.required: [title, priority]
      $.result.tools[1].inputSchema.properties.priority.type: integer
