scenario: The tool describes itself, and known texts get their known scores
server: sentiment
steps:
  - list: tools
    expect:
      $.result.tools[*].name: [sentiment_analysis]
      $.result.tools[0].inputSchema.required: [text]
      $.result.tools[0].inputSchema.properties.text.type: string
      $.result.tools[0].inputSchema.properties.text.maxLength: 20000
      $.result.tools[0].outputSchema.required: [polarity, subjectivity, assessment]
      $.result.tools[0].annotations.readOnlyHint: true

  - name: the answer comes as structured content, and as JSON text for older clients
    call: sentiment_analysis
    with:
      text: i hate java
    expect:
      $.result.structuredContent: {polarity: -0.8, subjectivity: 0.9, assessment: negative}
      $.text: '{"polarity":-0.8,"subjectivity":0.9,"assessment":"negative"}'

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
