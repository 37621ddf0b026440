# A proxy that buffers, or a server that collects its notifications, passes every check on their content.
scenario: Progress arrives as it is produced, not in one lump
server: showcase

steps:
  - call: count_slowly
    with: {count: 5, interval: 0.3}
    progress: true
    expect:
      $.notifications[*].params.progress: [1, 2, 3, 4, 5]
    match:
      $.spread_ms: {minimum: 300}     # produced over 1200 ms; a lump would be near 0
