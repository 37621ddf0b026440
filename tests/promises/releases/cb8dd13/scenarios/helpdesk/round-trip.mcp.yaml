scenario: A created ticket can be read back and found
server: helpdesk
steps:
  - call: create_ticket
    as: writer
    with:
      title: Printer ${run.id}
      priority: 2
    match:
      $.json.id: {type: integer, minimum: 1}
    capture:
      id: $.json.id

  - call: get_ticket
    as: reader
    with:
      id: ${id}
    expect:
      $.json.title: Printer ${run.id}
      $.json.priority: 2

  - call: find_tickets
    as: reader
    with:
      query: printer ${run.id}
    expect:
      $.json.total: 1
      $.json.tickets[0].id: ${id}
