eval: The helpdesk's tools are told apart
server: helpdesk
cases:
  - name: weather
    prompt: Is it raining in Lisbon?
    tool: get_weather
    match:
      $.arguments.city: {pattern: "(?i)lisbo"}

  - name: new ticket
    prompt: The printer on floor 3 is jammed. Open a ticket with priority 2.
    tool: create_ticket
    expect:
      $.arguments.priority: 2
    match:
      $.arguments.title: {pattern: "(?i)printer"}

  - name: ticket by id
    prompt: Show me ticket 42.
    tool: get_ticket
    expect:
      $.arguments.id: 42

  # Close to both "new ticket" and "ticket by id": only the tools' descriptions tell the three apart.
  - name: search
    prompt: Has anyone reported a problem with the VPN?
    tool: find_tickets
    match:
      $.arguments.query: {pattern: "(?i)vpn"}

  - name: thanks
    prompt: Thanks, that's all!
    tool: null
