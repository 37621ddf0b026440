"""Moves bytes and records them. Nothing here retries or repairs."""
