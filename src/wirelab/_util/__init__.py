"""What every package shares. Nothing here knows the protocol."""
