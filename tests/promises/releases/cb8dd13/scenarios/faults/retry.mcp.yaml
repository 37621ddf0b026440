scenario: A retried create_ticket makes one ticket
server: helpdesk
needs: [http]

steps:
  # The connection drops as the reply arrives, so a real client could not know whether the ticket was made.
  - call: create_ticket
    with: &ticket
      title: Retried ${run.id}
      priority: 2
      idempotency_key: ${run.id}
    fault: {kind: cut, after_messages: 1}
    outcome: disconnected
    volatile: &ids
      - $.result.content
      - $..id

  - connect: fresh

  - name: The retry, itself delivered twice
    call: create_ticket
    with: *ticket
    fault: {kind: repeat, after_messages: 1}
    capture:
      id: $.json.id
    volatile: *ids

  - call: find_tickets
    with:
      query: Retried ${run.id}
    expect:
      $.json.tickets[*].id: ["${id}"]
    volatile: *ids

  - name: Without a key, the same fault makes two
    call: create_ticket
    with:
      title: Doubled ${run.id}
      priority: 2
    fault: {kind: repeat, after_messages: 1}
    volatile: *ids

  - call: find_tickets
    with:
      query: Doubled ${run.id}
    expect:
      $.json.total: 2
    volatile: *ids
