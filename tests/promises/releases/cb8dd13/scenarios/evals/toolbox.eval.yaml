eval: The toolbox's tools are told apart
server: toolbox
cases:
  - name: division
    prompt: What is 7391 divided by 19?
    tool: calculator
    expect:
      $.arguments: {x: 7391, y: 19, operation: divide}

  - name: weather
    prompt: What's the weather in Tokyo?
    tool: get_weather
    match:
      $.arguments.location: {pattern: "(?i)tokyo"}

  # The optional arguments have to be worked out from their descriptions.
  - name: forecast
    prompt: Give me the three-day forecast for New York in Fahrenheit.
    tool: get_weather
    expect:
      $.arguments.units: imperial
      $.arguments.include_forecast: true

  # The text is about the weather, but the request is not.
  - name: summary
    prompt: >-
      Use a tool to summarize this as bullet points: Rain closed two roads in Porto on Monday.
      Crews cleared them overnight. Buses ran normally by Tuesday morning.
    tool: summarize
    expect:
      $.arguments.style: bullet_points
    match:
      $.arguments.text: {pattern: Crews cleared them}

  - name: greeting
    prompt: Hello, how are you?
    tool: null
