"""Scenario files: reading them, filling in their variables, and checking a reply against them."""
