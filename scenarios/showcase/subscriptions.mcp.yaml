# `subscribe` is `resources/subscribe` in the handshake era and `subscriptions/listen` in the stateless one.
scenario: A subscriber hears of changes
server: showcase

steps:
  # ${run.id} is unique to this execution, so cases that run side by side do not touch each other's note.
  - subscribe: test://notes/${run.id}

  - call: write_note
    with:
      name: ${run.id}
      text: Buy honey

  # `await` also finds a notification that came before the step began. Its params are the step's `result`.
  - await: notifications/resources/updated
    expect:
      $.result.uri: test://notes/${run.id}

  - read: test://notes/${run.id}
    expect:
      $.result.contents[0].text: Buy honey

  - subscribe: tools

  - call: announce_list_change
    with: {kind: tools}

  - await: notifications/tools/list_changed
    timeout: 10
