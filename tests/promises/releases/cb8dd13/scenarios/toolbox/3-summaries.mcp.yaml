# Expects the built-in method, so it fails on a server that has been given an LLM. Its tag lets you leave it out.
scenario: A summary keeps to the subject, the style and the length
server: toolbox
tags: [no-llm]
vars:
  article: >-
    My uncle likes jazz. Bees carry pollen between flowers.
    Flowers feed the bees with nectar, and bees turn the nectar into honey.
    It rained on Tuesday. Honey keeps the hive alive in winter.

steps:
  - call: summarize
    with:
      text: ${article}
      max_length: 80
    expect:
      $.json:
        summary: Flowers feed the bees with nectar, and bees turn the nectar into honey.
        method: extractive

  - call: summarize
    with:
      text: ${article}
      max_length: 120
      style: bullet_points
    match:
      $.json.summary: {pattern: "^- .+\n- .+$", maxLength: 120}

  - call: summarize
    with:
      text: ${article}
      language: French
    outcome: tool-error
    match:
      $.text: {pattern: translating needs an LLM}
