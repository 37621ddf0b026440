scenario: Every type of content arrives intact
server: showcase
tags: [smoke]

steps:
  - call: echo
    each:
      - text: ""
      - text: "two\nlines\r\n\ndata: not an event"
      - text: "olá 世界 🐝 \u2028 <b>&amp;</b>"
    with:
      text: ${text}
    expect:
      $.text: ${text}

  - call: measure_text
    with: {text: olá mundo}
    expect:
      $.json: {characters: 9, words: 2}

  - call: test_multiple_content_types
    expect:
      $.result.content[*].type: [text, image, resource]
    match:
      $.result.content[1].data: {pattern: ^iVBORw0KGgo}    # a PNG's signature, in base64

  - read: test://static-binary
    match:
      $.result.contents[0].blob: {pattern: ^iVBORw0KGgo}
    absent:
      - $.result.contents[0].text

  - prompt: test_prompt_with_image
    expect:
      $.result.messages[*].content.type: [image, text]

  # `known` says where a step is known to fail, and why. Should it ever pass there, the run fails, so the note cannot
  # outlive its cause. Run with --protocol all to meet these revisions.
  - call: test_audio_content
    expect:
      $.result.content[0].mimeType: audio/wav
    known:
      reason: Audio came with 2025-03-26
      revisions: [2024-11-05]

  - call: link_to_resource
    expect:
      $.result.content[0].uri: test://static-text
    known:
      reason: Resource links came with 2025-06-18
      revisions: [2024-11-05, 2025-03-26]
