"""`wirelab check` and its probes of the protocol."""
