scenario: A weather report is plausible, and what is listed can be read and rendered
server: toolbox

steps:
  # These hold with sample data and with a real WEATHER_API_KEY, as they check shapes and ranges, not today's weather.
  - call: get_weather
    with: {location: Lisbon}
    expect:
      $.json.units: metric
      $.json.forecast: []
    match:
      $.json.temperature: {minimum: -20, maximum: 50}
      $.json.humidity: {type: integer, minimum: 0, maximum: 100}
      $.json.source: {enum: [sample data, OpenWeatherMap]}
    # Real weather can change between two cases. `volatile` keeps these paths out of their comparison.
    volatile: &live
      - $.result.content
      - $.result.structuredContent

  - call: get_weather
    with: {location: "London, GB", units: imperial, include_forecast: true}
    expect:
      $.json.forecast[*].day: [1, 2, 3]     # a path that can select several values gives a list
    match:
      $.json.forecast:
        items: {required: [low, high, conditions]}
    volatile: *live

  - name: No weather is made up for a place that is not known
    call: get_weather
    with: {location: Xqzzyville}
    outcome: tool-error
    match:
      $.text: {pattern: Xqzzyville}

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
