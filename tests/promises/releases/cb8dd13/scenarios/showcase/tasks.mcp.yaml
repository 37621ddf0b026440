scenario: A tool that needs a task is called like any other
server: showcase
needs: [tasks]

steps:
  # Wirelab starts the task, polls it and fetches its result. `$.task` is the task's last state.
  - call: brew_tea
    with: {seconds: 0.1}
    expect:
      $.text: Your tea is ready, without milk.
      $.task.status: completed

  - name: A task can ask a question
    call: brew_tea
    with: {seconds: 0, milk: ask}
    answer:
      elicitation: {action: accept, content: {milk: true}}
    expect:
      $.text: Your tea is ready, with milk.
      $.requests[0].params.message: Milk?
      $.task.statuses[1]: input_required
