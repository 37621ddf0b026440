scenario: Bad input is refused, and stores nothing
server: helpdesk
steps:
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
