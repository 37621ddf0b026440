scenario: Each tool answers, bad input stores nothing, and one idempotency key makes one ticket
server: helpdesk
steps:
  - list: tools
    expect:
      $.result.tools[*].name: [get_weather, create_ticket, get_ticket, find_tickets]
      $.result.tools[*].annotations.readOnlyHint: [true, false, true, true]
      $.result.tools[1].inputSchema.required: [title, priority]
      $.result.tools[1].inputSchema.properties.priority.type: integer

  - call: get_weather
    each:
      - {asked: London, city: London, temperature: 14}
      - {asked: são paulo, city: São Paulo, temperature: 26}
    with:
      city: ${asked}
    expect:
      $.json.city: ${city}
      $.json.temperature: ${temperature}
      $.json.source: sample data

  - call: get_weather
    with:
      city: Atlantis
    outcome: tool-error
    match:
      $.text: {pattern: "no sample weather for 'Atlantis'; try .*London"}

  - name: a priority that is not an integer from 1 to 5
    call: create_ticket
    each:
      - {priority: 0}
      - {priority: 6}
      - {priority: high}
      - {priority: true}
    with:
      title: Refused ${run.id}
      priority: ${priority}
    outcome: tool-error
    match:
      $.text: {pattern: priority}

  - name: a blank title
    call: create_ticket
    with: {title: "  ", priority: 1}
    outcome: tool-error
    match:
      $.text: {pattern: title must not be blank}

  - call: get_ticket
    with: {id: 999999999999}
    outcome: tool-error
    match:
      $.text: {pattern: there is no ticket 999999999999}

  - call: find_tickets
    with:
      query: Refused ${run.id}
    expect:
      $.json: {tickets: [], total: 0}

  - name: five at once
    call: create_ticket
    parallel: 5
    with: &ticket
      title: Scanner ${run.id}
      priority: 3
      idempotency_key: ${run.id}

  - name: a retry
    call: create_ticket
    with: *ticket
    capture:
      id: $.json.id

  - name: the same key for a different ticket
    call: create_ticket
    with:
      title: Scanner ${run.id}
      priority: 1
      idempotency_key: ${run.id}
    outcome: tool-error
    match:
      $.text: {pattern: already used for a different ticket}

  - call: find_tickets
    with:
      query: Scanner ${run.id}
    expect:
      $.json.total: 1
      $.json.tickets[0].id: ${id}
      $.json.tickets[0].priority: 3
