scenario: HTTP headers reach the server, and a foreign origin does not
server: showcase
needs: [http]     # on stdio this scenario is `unsupported`, not failed

steps:
  - call: request_headers
    headers:
      X-Trace: trace-${run.id}
    with:
      names: [X-Trace, X-Never-Sent, 😀]
    expect:
      $.json:
        x-trace: trace-${run.id}

  # A stateless client must copy this argument into a header, in base64 as it is not ASCII. Wirelab does.
  - call: route_by_region
    with: {region: São Paulo}
    expect:
      $.text: Routed to São Paulo

  - call: echo
    with: {text: hello}
    headers:
      Origin: https://elsewhere.example
    outcome: http-error
    expect:
      $.http.status: 403

  # `as` sends the credentials of an identity in lab.yaml; `anonymous` sends none. See scenarios/auth for more.
  - call: request_headers
    as: anonymous
    with:
      names: [Authorization]
    expect:
      $.json: {}
