scenario: Text is scored up to 20,000 characters, and refused beyond
server: sentiment
vars:
  # 500 characters of what TextBlob is slowest on.
  noise: "!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\
    !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\
    !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\
    !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\
    !!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!"
steps:
  - name: nothing
    call: sentiment_analysis
    with:
      text: ""
    expect:
      $.json: {polarity: 0, subjectivity: 0, assessment: neutral}

  - name: at the limit
    call: sentiment_analysis
    with:
      text: "\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}"
    expect:
      $.json.assessment: neutral

  - name: one character past it
    call: sentiment_analysis
    with:
      text: "!\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}\
        ${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}${noise}"
    outcome: tool-error
    match:
      $.text: {pattern: at most 20000 characters}
