scenario: An OAuth client finds the issuer through the server's metadata, and gets the scopes it asked for
server: helpdesk
needs: [http]
steps:
  - call: create_ticket
    as: robot
    with:
      title: Robot ${run.id}
      priority: 4
    capture:
      id: $.json.id

  - call: get_ticket
    as: robot
    with:
      id: ${id}
    expect:
      $.json.title: Robot ${run.id}

  - call: get_weather
    as: robot
    with: {city: Tokyo}
    outcome: http-error
    expect:
      $.http.status: 403
