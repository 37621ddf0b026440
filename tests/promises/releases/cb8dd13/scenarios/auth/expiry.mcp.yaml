scenario: A token that expires mid-session is refused, and a fresh one works on the same connection
server: helpdesk
needs: [http]
steps:
  # admin opens the connection, so that the short token's seconds are not spent on that.
  - call: get_weather
    with: &city {city: Tokyo}

  - call: get_weather
    as: short-lived
    connection: admin
    with: *city

  - sleep: 5

  - call: get_weather
    as: short-lived
    connection: admin
    with: *city
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="invalid_token".*has expired'}

  - call: get_weather
    with: *city
    expect:
      $.json.temperature: 21
