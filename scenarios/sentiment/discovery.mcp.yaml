scenario: The tool describes itself, and answers as it says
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
