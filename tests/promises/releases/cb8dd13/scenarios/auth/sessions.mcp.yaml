scenario: One identity cannot use another's session
server: helpdesk
needs: [http, handshake]  # the stateless revision has no session to take
steps:
  - name: writer has the scope, but the session is admin's
    call: create_ticket
    as: writer
    connection: admin
    with: &ticket
      title: Borrowed ${run.id}
      priority: 1
    outcome: http-error
    expect:
      $.http.status: 404

  - name: the same call in writer's own session
    call: create_ticket
    as: writer
    with: *ticket
    capture:
      id: $.json.id

  - name: admin's session still works, and only the second call made a ticket
    call: find_tickets
    with:
      query: Borrowed ${run.id}
    expect:
      $.json.total: 1
      $.json.tickets[0].id: ${id}
