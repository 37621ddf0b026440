scenario: A rotated key is picked up at once, and tokens signed with the old key stay good
server: helpdesk
needs: [http]
steps:
  - name: before the rotation
    call: get_weather
    with: &city {city: Tokyo}

  - name: a token signed with a new key
    call: get_weather
    as: rotated
    connection: admin
    with: *city
    expect:
      $.json.temperature: 21

  - name: the first token again
    call: get_weather
    with: *city
    expect:
      $.json.temperature: 21
