scenario: After a restart a stateless client just carries on
server: showcase
needs: [streamable-http, stateless, lifecycle]

steps:
  - call: write_note
    with:
      name: ${run.id}
      text: kept in memory

  - service: restart

  - call: echo
    with: {text: after}
    expect:
      $.text: after

  - name: It really is a new process
    read: test://notes/${run.id}
    outcome: rpc-error
