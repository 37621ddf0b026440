scenario: The weather is sample data, and says so
server: helpdesk
steps:
  - call: get_weather
    each:
      - {asked: London, city: London, temperature: 14}
      - {asked: são paulo, city: São Paulo, temperature: 26}
    with:
      city: ${asked}
    expect:
      $.json.city: ${city}
      $.json.temperature: ${temperature}
      $.json.source: sample data

  - call: get_weather
    with:
      city: Atlantis
    outcome: tool-error
    match:
      $.text: {pattern: "no sample weather for 'Atlantis'; try .*London"}
