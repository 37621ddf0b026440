"""The protocol: its revisions, wire formats and transports, a client session, and the rules over a transcript."""
