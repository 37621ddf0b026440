scenario: A wrong sum
steps:
  - call: add
    with: {a: 2, b: 3}
    expect:
      $.json.sum: 6
