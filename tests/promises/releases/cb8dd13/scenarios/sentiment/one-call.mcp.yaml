# One step, so that under load an iteration is a call.
scenario: One call gets the right answer
server: sentiment
steps:
  - call: sentiment_analysis
    with:
      text: i love mcp
    expect:
      $.json: {polarity: 0.5, subjectivity: 0.6, assessment: positive}
