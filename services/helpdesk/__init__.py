"""A helpdesk with tickets in SQLite. Over HTTP it is an OAuth resource server with a scope per tool."""
