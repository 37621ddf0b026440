scenario: Known texts get their known scores
server: sentiment
steps:
  - call: sentiment_analysis
    each:
      - {text: i love mcp, polarity: 0.5, subjectivity: 0.6, assessment: positive}
      - {text: i hate java, polarity: -0.8, subjectivity: 0.9, assessment: negative}
      - {text: i really like python, polarity: 0.2, subjectivity: 0.2, assessment: positive}
      - {text: MCP is the best, polarity: 1.0, subjectivity: 0.3, assessment: positive}
      - {text: the port is 8000, polarity: 0, subjectivity: 0, assessment: neutral}
      - {text: "Ça va, 日本語 is great 😀", polarity: 0.8, subjectivity: 0.75, assessment: positive}
    with:
      text: ${text}
    expect:
      $.json.polarity: ${polarity}
      $.json.subjectivity: ${subjectivity}
      $.json.assessment: ${assessment}
