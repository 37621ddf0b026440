scenario: What the toolbox lists can be read and rendered
server: toolbox
tags: [smoke]

steps:
  - list: tools
    expect:
      $.result.tools[?@.annotations.readOnlyHint == true].name: [calculator, get_weather, summarize]

  - list: resources
    expect:
      $.result.resources[*].name: [choosing-a-model.md, mcp-overview.md, weather-guide.md]
    capture:
      guide: $.result.resources[?@.name == 'weather-guide.md'].uri

  - read: ${guide}
    expect:
      $.result.contents[0].mimeType: text/markdown
    match:
      $.result.contents[0].text: {pattern: "^# Reading a weather report"}

  - name: Nothing outside the folder can be read
    read: toolbox://resources/../server.py
    outcome: rpc-error

  - list: prompts
    expect:
      $.result.prompts[*].name: [analyze_weather, choose_model, summarize_text]
      $.result.prompts[?@.name == 'choose_model'].arguments[?@.required == true].name: [task]

  # $${ is a literal ${. The server, for its part, does not fill in a placeholder that arrives in a value.
  - prompt: analyze_weather
    with:
      location: "$${HOME} {{activity}}"
    match:
      $.result.messages[0].content.text: {pattern: 'for \$\{HOME\} \{\{activity\}\}, .* a day outdoors'}

  - prompt: choose_model
    with: {task: Sort support tickets, priority: fashion}
    outcome: rpc-error
    expect:
      $.error.code: -32602
      $.error.message: "priority must be one of: quality, speed, cost, privacy"
