scenario: A cancelled call really stops
server: showcase

steps:
  # Left alone, this call would count for 100 seconds.
  - call: count_slowly
    with:
      count: 1000
      interval: 0.1
      job: ${run.id}
    progress: true
    fault: {kind: cancel, after_messages: 1}
    timeout: 2
    outcome: silence
    known:
      reason: The Python SDK ends a cancelled call's stream with an error
      transports: [streamable-http]
      revisions: [2024-11-05, 2025-03-26, 2025-06-18, 2025-11-25]

  # Silence proves little, so ask the server, on the same connection.
  - call: job_status
    with:
      job: ${run.id}
      wait: 20
    expect:
      $.json.state: cancelled
    capture:
      counted: $.json.counted
    volatile: &how-far
      - $.result.content
      - $.result.structuredContent.counted

  - sleep: 0.3

  - name: Three intervals later, it has counted no further
    call: job_status
    with:
      job: ${run.id}
    expect:
      $.json.counted: ${counted}
    volatile: *how-far
