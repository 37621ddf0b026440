# A denial is HTTP 403 and names the missing scope. A misspelt tool is an MCP error, so a typo here cannot pass for one.
scenario: Each identity may call the tools of its scope, and no others
server: helpdesk
needs: [http]
steps:
  - name: writer may create
    call: create_ticket
    as: writer
    with: &ticket
      title: Grid ${run.id}
      priority: 2
    capture:
      id: $.json.id

  - name: others may not create
    call: create_ticket
    each: [{who: reader}, {who: forecaster}, {who: unscoped}]
    as: ${who}
    with: *ticket
    outcome: http-error
    expect: &denied
      $.http.status: 403
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="insufficient_scope".*scope="tickets:write"'}

  - name: reader may get
    call: get_ticket
    as: reader
    with: &id
      id: ${id}
    expect:
      $.json.title: Grid ${run.id}

  - name: others may not get
    call: get_ticket
    each: &not-readers [{who: writer}, {who: forecaster}, {who: unscoped}]
    as: ${who}
    with: *id
    outcome: http-error
    expect: *denied
    match: &needs-read
      $.http.headers['www-authenticate']: {pattern: 'error="insufficient_scope".*scope="tickets:read"'}

  - name: reader may find, and the denied calls made no ticket
    call: find_tickets
    as: reader
    with: &query
      query: Grid ${run.id}
    expect:
      $.json.total: 1
      $.json.tickets[0].id: ${id}

  - name: others may not find
    call: find_tickets
    each: *not-readers
    as: ${who}
    with: *query
    outcome: http-error
    expect: *denied
    match: *needs-read

  - name: forecaster may ask for the weather
    call: get_weather
    as: forecaster
    with: &city {city: Tokyo}
    expect:
      $.json.temperature: 21

  - name: others may not ask for the weather
    call: get_weather
    each: [{who: reader}, {who: writer}, {who: unscoped}]
    as: ${who}
    with: *city
    outcome: http-error
    expect: *denied
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="insufficient_scope".*scope="weather:read"'}

  - name: a misspelt tool is no denial, whoever asks
    call: create_tickets
    each: [{who: writer}, {who: reader}, {who: forecaster}, {who: unscoped}]
    as: ${who}
    with: *ticket
    outcome: tool-error
    match:
      $.text: {pattern: Unknown tool}
