scenario: A cut stream resumes by Last-Event-ID with nothing lost or repeated
server: showcase
needs: [streamable-http, handshake]

steps:
  - name: Cut, and resume while the call still runs
    call: count_slowly
    with: {count: 10, interval: 0.05}
    progress: true
    fault: {kind: cut, after_messages: 3}
    outcome: disconnected
    expect:
      $.notifications[*].params.progress: [1, 2, 3]

  # The document of this step covers both halves of the call.
  - connect: resume
    expect: &whole
      $.notifications[*].params.progress: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
      $.json: {state: finished, counted: 10}

  - name: Cut, and resume only after the call has ended
    call: count_slowly
    with:
      count: 10
      interval: 0.01
      job: ${run.id}
    progress: true
    fault: {kind: cut, after_messages: 1}
    outcome: disconnected

  - name: In this era a cut is no cancellation
    call: job_status
    with:
      job: ${run.id}
      wait: 20
    expect:
      $.json.state: finished

  - connect: resume
    expect: *whole
