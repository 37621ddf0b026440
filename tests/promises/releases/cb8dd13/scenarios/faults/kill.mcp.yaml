scenario: An acknowledged ticket survives a kill
server: helpdesk
needs: [http, lifecycle]

steps:
  - call: create_ticket
    with:
      title: Survivor ${run.id}
      priority: 1
    capture:
      id: $.json.id

  - service: kill

  - call: get_ticket
    with:
      id: ${id}
    outcome: disconnected

  - service: start

  - connect: fresh

  - call: get_ticket
    with:
      id: ${id}
    expect:
      $.json.title: Survivor ${run.id}
