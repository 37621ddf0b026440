# Holds with sample data and with a real WEATHER_API_KEY, as it checks shapes and ranges, not today's weather.
scenario: A weather report is plausible, and says where it came from
server: toolbox

steps:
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
