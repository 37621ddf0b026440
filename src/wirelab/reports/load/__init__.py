"""The record of a load test, and its renderers."""
