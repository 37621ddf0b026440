scenario: Calls with one idempotency key make one ticket
server: helpdesk
steps:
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
