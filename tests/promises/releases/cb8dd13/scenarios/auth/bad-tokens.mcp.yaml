# Each bad token is sent down a connection that admin opened, so a server that checks tokens only at the opening fails.
scenario: A missing or flawed token is refused, and creates no ticket
server: helpdesk
needs: [http]
steps:
  - name: no token
    call: create_ticket
    as: anonymous
    connection: admin
    with: &ticket
      title: Refused ${run.id}
      priority: 1
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: '^Bearer resource_metadata="http'}

  - name: garbage
    call: create_ticket
    as: garbage
    connection: admin
    with: *ticket
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="invalid_token".*malformed'}

  - name: "alg: none"
    call: create_ticket
    as: unsigned
    connection: admin
    with: *ticket
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="invalid_token".*not signed'}

  - name: a foreign key
    call: create_ticket
    as: forged
    connection: admin
    with: *ticket
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="invalid_token".*signature is wrong'}

  - name: another audience
    call: create_ticket
    as: wrong-audience
    connection: admin
    with: *ticket
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="invalid_token".*another audience'}

  - name: another issuer
    call: create_ticket
    as: wrong-issuer
    connection: admin
    with: *ticket
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="invalid_token".*another issuer'}

  - name: expired
    call: create_ticket
    as: expired
    connection: admin
    with: *ticket
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="invalid_token".*has expired'}

  - name: not valid yet
    call: create_ticket
    as: not-yet-valid
    connection: admin
    with: *ticket
    outcome: http-error
    expect:
      $.http.status: 401
    match:
      $.http.headers['www-authenticate']: {pattern: 'error="invalid_token".*not valid yet'}

  - name: nor can a connection be opened without a token
    call: create_ticket
    as: anonymous
    with: *ticket
    outcome: http-error
    expect:
      $.http.status: 401

  - name: the same call with a good token
    call: create_ticket
    with: *ticket
    capture:
      id: $.json.id

  - name: only that one made a ticket
    call: find_tickets
    with:
      query: Refused ${run.id}
    expect:
      $.json.total: 1
      $.json.tickets[0].id: ${id}
