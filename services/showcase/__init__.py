"""A server that uses every feature of the protocol."""
