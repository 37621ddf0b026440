scenario: Each caller gets its own text back
steps:
  - call: echo
    with: {text: "${run.id}"}
    expect: {$.text: "${run.id}"}
